"""A pytest plugin that gives torch and Lightning a second device, which computes on the CPU.

Its tensors are ordinary ones whose memory is the CPU's, so every kernel is the CPU's own. As a GPU
does, it refuses operands from two devices and `.numpy()`; as Apple's does, float64 and uneven
adaptive pooling. It cannot show streams, CUDA graphs, NCCL or mixed precision. It changes torch for
good, so it needs a process of its own.
"""

import sys
import traceback
from collections import Counter
from functools import partial

import torch
from pytorch_lightning.accelerators import AcceleratorRegistry, CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy
from pytorch_lightning.trainer.connectors.accelerator_connector import _AcceleratorConnector
from torch.utils import backend_registration

from lightning_corrdis.sources.base import send

NAME = "second"
READS = Counter()
"""The calls of each operator for which the CPU would have to wait."""


class Backend(backend_registration._DummyBackendModule):
    def manual_seed(self, seed):
        """It draws from the CPU's generator."""

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
DEVICE, CPU, aten = torch.device(NAME, 0), torch.device("cpu"), torch.ops.aten
COPIES = {aten.copy_, aten._to_copy}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


def is_here(value):
    return isinstance(value, torch.Tensor) and value.device.type == NAME


def layout(tensor):
    return tensor.storage_offset(), tensor.shape, tensor.stride()


def on_cpu(value):
    """The same memory as the CPU sees it."""
    if isinstance(value, torch.device):
        return CPU
    if not is_here(value):
        return value.memory if isinstance(value, torch.UntypedStorage) else value
    return torch.empty(0, dtype=value.dtype).set_(value.untyped_storage().memory, *layout(value))


def point(tensor, at):
    """Make a tensor of the device stand for the memory of one on the CPU."""
    if at.dtype == torch.float64:
        raise TypeError("the device has no float64")
    memory = at.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), DEVICE, memory.nbytes()
    )
    storage.memory = memory
    aten.set_.source_Storage_storage_offset._op_dk(
        torch._C.DispatchKey.CPU, tensor, storage, *layout(at)
    )
    return tensor


def check(op, args, kwargs, tensors):
    kind, apart = op.overloadpacket, [t for t in tensors if t.ndim and not is_here(t)]
    if apart and kind not in COPIES and not (kind in INDEXING and is_here(args[0])):
        raise RuntimeError(f"{op} got tensors on two devices")
    if kind in (aten.adaptive_avg_pool2d, aten._adaptive_avg_pool2d):
        sides = zip(args[0].shape[-2:], args[1], strict=True)
        assert not any(side % cells for side, cells in sides), "the sizes must divide"
    READS[op] += waits(op, args, kwargs)


def waits(op, args, kwargs):
    """Whether CUDA would wait, as for a read, or for a copy to it that is not queued."""
    if op.overloadpacket in INDEXING:
        indices = [at for at in args[1] if at is not None]
        return any(at.dtype == torch.bool or not is_here(at) for at in indices)
    if op.overloadpacket not in COPIES:
        return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*op.tags})
    source, target = args[0], kwargs.get("device") or args[0].device
    if op.overloadpacket is aten.copy_:
        source, target = args[1], args[0].device
    if is_here(source):
        return target == CPU
    # `send` pins and queues its copy on CUDA alone.
    is_sent = any(
        frame.f_code is send.__code__ for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return not (is_sent or kwargs.get("non_blocking") or args[2:] == (True,))


def each(function, value):
    """Map over an argument, which may be a list of tensors."""
    return type(value)(map(function, value)) if type(value) in (list, tuple) else function(value)


def kernel(op, *args, **kwargs):
    given = {}

    def twin(value):
        given[id(seen := on_cpu(value))] = value
        return seen

    inner = [each(twin, value) for value in args]
    named = {name: each(twin, value) for name, value in kwargs.items()}
    check(op, args, kwargs, [value for value in given.values() if isinstance(value, torch.Tensor)])
    if op is aten.remainder.Tensor:  # Python gets a wrapped number as a plain one.
        inner[1] = torch.as_tensor(inner[1])
    results = op(*inner, **named)

    def back(result):
        if not isinstance(result, torch.Tensor):
            return result
        if (tensor := given.get(id(result))) is not None:  # It was written to, and maybe resized.
            has_moved = (layout(tensor), tensor.data_ptr()) != (layout(result), result.data_ptr())
            return point(tensor, result) if has_moved else tensor
        if kwargs.get("device") == CPU:
            return result
        with torch.inference_mode(args[0].is_inference() if op.is_view else result.is_inference()):
            return point(torch._C._acc.create_empty_tensor((0,), result.dtype), result)

    return each(back, results)


def operators():
    """Those that the CPU has kernels for, and those that choose a kernel by the device."""
    yield from (aten.copy_.default, aten._to_copy.default)
    yield from (aten.convolution.default, aten.convolution_backward.default)
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::") and torch._C._dispatch_has_kernel_for_dispatch_key(
            name, "CPU"
        ):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            yield getattr(getattr(aten, packet), overload or "default")


LIBRARY = torch.library.Library("aten", "IMPL")
for operator in operators():
    LIBRARY.impl(operator, partial(kernel, operator), "PrivateUse1")


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass

    @staticmethod
    def get_parallel_devices(devices):
        return [DEVICE]


def choose_strategy(connector, usual=_AcceleratorConnector._choose_strategy):
    chosen = connector._accelerator_flag
    is_ours = chosen == NAME or isinstance(chosen, Accelerator)
    return SingleDeviceStrategy(DEVICE) if is_ours else usual(connector)


AcceleratorRegistry.register(NAME, Accelerator)
_AcceleratorConnector._choose_strategy = choose_strategy
