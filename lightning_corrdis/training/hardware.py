"""What follows from the machine: the precision, and how memory is reused."""

import ctypes
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def native_precision(accelerator: str = "auto") -> str:
    """bf16 where the hardware does it natively; emulated, it is slower than fp32."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif accelerator in ("auto", "cpu"):
        abilities = torch.cpu.get_capabilities()
        native = bool(abilities.get("amx_bf16") or abilities.get("avx512_bf16"))
    else:
        native = False
    return "bf16-mixed" if native else "32-true"


def keep_freed_memory() -> None:
    """Have glibc reuse a step's buffers; by default it maps fresh, zeroed pages for each one."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
