"""Filters on (..., z, y, x) volumes with cubic voxels."""

from collections.abc import Sequence
from functools import cache

import torch
from torch.nn.functional import interpolate

from ...alignment.filters import along_axes, gaussian_matrix

VOXEL_MM = 2.0  # of the fitted anatomy and the deviations
_SLICES_AT_ONCE = 8
_GOLDEN = 2654435761  # Fibonacci hashing


def blur(values: torch.Tensor, sigma_mm: float, voxel_mm: float = VOXEL_MM) -> torch.Tensor:
    return along_axes(values, [gaussian_matrix(size, sigma_mm / voxel_mm) for size in values.shape[:-4:-1]])


def halved(values: torch.Tensor) -> torch.Tensor:
    """The means of blocks of eight."""
    values = values[..., ::2, :, :] + values[..., 1::2, :, :]
    values = values[..., ::2, :] + values[..., 1::2, :]
    return (values[..., ::2] + values[..., 1::2]) / 8


def halved_where_covered(values: torch.Tensor) -> torch.Tensor:
    """NaN, in and out, marks what is not covered."""
    halves = values.new_empty(*values.shape[:-3], *(size // 2 for size in values.shape[-3:]))
    # A few slices at a time stay in the processor's cache.
    fine, coarse = values.reshape(-1, *values.shape[-2:]), halves.view(-1, *halves.shape[-2:])
    step = _SLICES_AT_ONCE if values.is_cpu else len(coarse)
    for slab, out in zip(fine.split(2 * step), coarse.split(step), strict=True):
        coverage = halved(torch.eq(slab, slab, out=torch.empty_like(slab)))  # NaN is not equal to itself
        torch.div(halved(slab.nan_to_num()), coverage.where(coverage >= 0.5, torch.nan), out=out)
    return halves


@cache
def _doubling(size: int) -> torch.Tensor:
    return interpolate(torch.eye(size)[None], scale_factor=2, mode="linear")[0].T.contiguous()


def doubled(values: torch.Tensor) -> torch.Tensor:
    """Linear interpolation onto voxels of half the size."""
    return along_axes(values, [_doubling(size) for size in values.shape[:-4:-1]])


def dilated(values: torch.Tensor, axes: Sequence[int] = (-1, -2, -3), diagonal: bool = True) -> torch.Tensor:
    """The maximum of each voxel and its neighbours along the axes. Several times faster than `max_pool3d` on a CPU."""
    wider = values.clone()
    for axis in axes:
        length = values.shape[axis] - 1
        for here, there in ((0, 1), (1, 0)):
            wider.narrow(axis, here, length).clamp_(min=values.narrow(axis, there, length))
        if diagonal and axis != axes[-1]:
            values = wider.clone()
    return wider


def closed(values: torch.Tensor) -> torch.Tensor:
    """Fills dark structures that are thinner than three voxels."""
    return -dilated(-dilated(values))


def opened(values: torch.Tensor, radius: int) -> torch.Tensor:
    """Removes bright structures into which no cube of 2 * radius + 1 voxels fits."""
    for sign in [-1] * radius + [1] * radius:
        values = sign * dilated(sign * values)
    return values


def indices_of(shape: torch.Size, device: torch.device) -> torch.Tensor:
    """(3, z, y, x): each voxel's z, y and x."""
    return torch.stack(torch.meshgrid(*(torch.arange(size, device=device) for size in shape), indexing="ij"))


def flattened(indices: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """(3, ...) as flat indices, kept inside the volume."""
    z, y, x = (index.clamp(0, size - 1) for index, size in zip(indices, shape, strict=True))
    return (z * shape[1] + y) * shape[2] + x


def sample_of(mask: torch.Tensor, count: int) -> torch.Tensor:
    """About `count` flat indices, spread evenly over a mask. One voxel more or less does not change the rest."""
    inside = mask.flatten().nonzero()[:, 0]
    return inside[inside * _GOLDEN % 2**32 < 2**32 * count // max(len(inside), 1)]


def ramp(values: torch.Tensor, none: float, full: float) -> torch.Tensor:
    """0 at `none` and beyond, 1 at `full` and beyond, and linear between."""
    return (values - none).div_(full - none).clamp_(0, 1)


def per_channel(values: torch.Tensor) -> torch.Tensor:
    return values[..., None, None, None]
