"""Cuts work into blocks that suit the device."""

from collections.abc import Iterator, Sequence

import torch


def spans(length: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def values_that_fit(device: torch.device, most: int) -> int:
    """How many float32 values a block may hold. On a GPU, eight arrays of that size take half of the free memory."""
    if device.type == "cpu":
        return most
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)  # which torch holds for reuse
    return min(max((torch.cuda.mem_get_info(device)[0] + idle) // 64, 1 << 16), most)


def uploaded(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """The tensor on the device. It does not wait for a GPU, so the next piece is read while this one is worked on."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def scoring_blocks(values: torch.Tensor) -> Iterator[slice]:
    """Voxel ranges of (channels, voxels) small enough for a CPU's cache, or large enough to occupy a GPU."""
    size = values_that_fit(values.device, 1 << 19 if values.is_cpu else 1 << 24)
    return spans(values.shape[1], size // len(values) // 64 * 64)


def rows(channels: Sequence[int], count: int) -> slice | list[int]:
    """An index for the channels that copies nothing when they are all there."""
    return slice(None) if len(channels) == count else list(channels)
