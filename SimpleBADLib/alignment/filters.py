"""Separable smoothing and resizing, as a product with a banded matrix along each axis."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch

from ..io.grids import Grid

_SMALL_AXIS = 64  # voxels
_BLOCK_ROWS_X, _BLOCK_ROWS_YZ = 32, 16
_KERNEL_RADIUS = 4  # in sigmas


@lru_cache(128)  # by the matrix's identity: most are cached too
def _bands(
    matrix: torch.Tensor, dtype: torch.dtype, device: torch.device, rows: int
) -> list[tuple[slice, slice, torch.Tensor]]:
    """Blocks that hold all of a matrix that is not zero: their rows, columns and values.

    Skipping the zeros pays on a CPU, for all but small volumes.
    """
    nonzero, values, bands = matrix.numpy() != 0, matrix.to(device, dtype), []
    rows = rows if device.type == "cpu" and matrix.shape[1] > _SMALL_AXIS else len(matrix)
    for start in range(0, len(matrix), rows):
        first, last = np.flatnonzero(nonzero[start : start + rows].any(0))[[0, -1]].tolist()
        block = slice(start, start + rows), slice(first, last + 1)
        bands.append((*block, values[block]))
    return bands


def along_axes(values: torch.Tensor, matrices: Sequence[torch.Tensor]) -> torch.Tensor:
    """Applies a (new, old) matrix along each of x, y and z of (..., z, y, x)."""
    (x, y, z), (*leading, depth, height, width) = matrices, values.shape
    lines, kind = values.reshape(-1, width), (values.dtype, values.device)
    along_x = values.new_empty(len(lines), len(x))
    for new, old, block in _bands(x, *kind, _BLOCK_ROWS_X):
        torch.mm(lines[:, old], block.T, out=along_x[:, new])
    planes = along_x.view(-1, height, len(x))
    along_y = torch.cat([block @ planes[:, old] for _, old, block in _bands(y, *kind, _BLOCK_ROWS_YZ)], 1)
    volumes = along_y.view(-1, depth, len(y) * len(x))
    result = values.new_empty(len(volumes), len(z), len(y) * len(x))
    for new, old, block in _bands(z, *kind, _BLOCK_ROWS_YZ):
        for volume, out in zip(volumes, result, strict=True):
            torch.mm(block, volume[old], out=out[new])
    return result.view(*leading, len(z), len(y), len(x))


@lru_cache(64)
def gaussian_matrix(size: int, sigma: float) -> torch.Tensor:
    """Smooths an axis by `sigma` voxels. Each row sums to 1."""
    position = torch.arange(size, dtype=torch.float64)
    distance = (position[:, None] - position).abs() / max(sigma, 1e-6)
    gaussian = torch.exp(-0.5 * distance**2) * (distance <= _KERNEL_RADIUS)
    return gaussian / gaussian.sum(1, keepdim=True)


def regrid(values: torch.Tensor, source: Grid, target: Grid, sigma_mm: float | np.ndarray = 0.0) -> torch.Tensor:
    """Smooths by a Gaussian and interpolates linearly, between grids whose axes are parallel. Edges are extended."""
    to_source = source.to_index @ target.to_world
    matrices = []
    for axis, sigma in enumerate(sigma_mm / source.spacing):
        old = np.arange(source.size[axis])
        new = np.clip(to_source[axis, axis] * np.arange(target.size[axis]) + to_source[axis, 3], 0, old[-1])
        weights = torch.from_numpy(np.maximum(1 - np.abs(new[:, None] - old), 0))
        # torch's product, since waking numpy's BLAS threads slows torch's for a while
        matrices.append(weights @ gaussian_matrix(len(old), sigma) if sigma > 0 else weights)
    return along_axes(values, matrices)


def smooth(values: torch.Tensor, grid: Grid, sigma_mm: float) -> torch.Tensor:
    return regrid(values, grid, grid, sigma_mm)
