"""The grids on which two exams are compared. They favour neither scan's voxels.

All fill one box in the current exam's template points, so a volume's shape tells its grid.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import torch

from ...alignment.filters import along_axes, gaussian_matrix
from ...alignment.resampling import transformed, voxel_indices
from ...alignment.template import template_on
from ...io.grids import RAS_TO_LPS, Grid, affine

Shape = tuple[int, ...]  # z, y, x

_EXTENT_MM = np.array([168, 192, 168])  # it holds the inside of the skull
_CENTRE = np.array([0.0, 17.0, 6.0])
_SPACINGS_MM = np.array([1.5, 2.0, 3.0])
_BLURS_MM = (0.9, 1.5)  # from which on the next spacing serves
_ISOTROPIC_MM = 1.75  # where no slice hides a small lesion, this shows it as well in two thirds of the time
_WIDER, _WIDER_WEIGHT, _OVERALL_WEIGHT = 4, 0.03, 1e-4


def shape_at(spacing_mm: float | np.ndarray) -> Shape:
    return tuple((_EXTENT_MM / spacing_mm).round().astype(int)[::-1].tolist())


def shape_for(blur_mm: np.ndarray) -> Shape:
    """The coarsest that loses nothing of images which are blurred by these sigmas along x, y and z."""
    spacing = _SPACINGS_MM[np.searchsorted(_BLURS_MM, blur_mm)]
    return shape_at(spacing if spacing.max() > _SPACINGS_MM[0] else _ISOTROPIC_MM)


@cache
def lattice(shape: Shape) -> Grid:
    size = np.array(shape[::-1])
    axes = RAS_TO_LPS[:3, :3] * _EXTENT_MM / size
    return Grid(tuple(size.tolist()), affine(axes, _CENTRE - axes @ (size - 1) / 2))


def lattice_of(volumes: torch.Tensor | np.ndarray) -> Grid:
    return lattice(tuple(volumes.shape[-3:]))


@lru_cache(8)
def template_on_lattice(name: str, shape: Shape, device: torch.device) -> torch.Tensor:
    return template_on(name, lattice(shape)).to(device)


@lru_cache(4)
def lattice_points(shape: Shape, device: torch.device) -> torch.Tensor:
    """(voxels, 3)."""
    grid = lattice(shape)
    return transformed(grid.to_world, voxel_indices(torch.arange(int(np.prod(shape)), device=device), grid))


@cache
def _resizing(old: int, new: int) -> torch.Tensor:
    if new >= old:
        return torch.nn.functional.interpolate(torch.eye(old)[None], new, mode="linear")[0].T.contiguous()
    return torch.eye(old).repeat_interleave(new, 0).view(new, old, old).mean(1)


def resized(volumes: torch.Tensor, shape: Shape) -> torch.Tensor:
    """(..., z, y, x) on another lattice: interpolated onto a finer one, and averaged onto a coarser."""
    return along_axes(volumes, list(map(_resizing, volumes.shape[:-4:-1], shape[::-1])))


def blurred(volumes: torch.Tensor, sigma_mm: float | Sequence[float] | np.ndarray) -> torch.Tensor:
    """`sigma_mm` may differ along x, y and z."""
    grid = lattice_of(volumes)
    return along_axes(volumes, list(map(gaussian_matrix, grid.size, np.divide(sigma_mm, grid.spacing).tolist())))


def local_mean(values: torch.Tensor, weights: torch.Tensor, sigma_mm: float) -> torch.Tensor:
    """A weighted mean of (z, y, x) around each voxel. Where nothing has weight, as in a tumour, a wider one serves."""
    sums = resized(torch.stack([values * weights, weights]), shape_at(2 * sigma_mm / 3))
    wider = _WIDER_WEIGHT * blurred(sums, _WIDER * sigma_mm) + _OVERALL_WEIGHT * sums.mean((1, 2, 3), keepdim=True)
    total, weight = blurred(sums, sigma_mm) + wider
    return resized(total / weight.clamp(min=1e-12), values.shape)
