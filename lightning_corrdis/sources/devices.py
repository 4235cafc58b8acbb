"""Move a source's data to a device without making the host wait."""

import torch
from torch import Tensor

from lightning_corrdis.arrays import Array

CPU = torch.device("cpu")


def send(array: Array, device: torch.device) -> Tensor:
    """An array as a tensor on `device`. A copy to a GPU is queued, not awaited."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def fits(size: int, device: torch.device) -> bool:
    """Whether `size` bytes can stay on a GPU and leave it two thirds of its free memory."""
    return device.type == "cuda" and 3 * size <= torch.cuda.mem_get_info(device)[0]
