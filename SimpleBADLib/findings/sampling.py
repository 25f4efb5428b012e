"""Points in and around an outline, and what a volume holds there."""

import numpy as np
from scipy import ndimage

from ..io.grids import Grid, affine, apply
from .outlines import Outline

_MOST_POINTS = 20000


def values_at(volume: np.ndarray, grid: Grid, points: np.ndarray) -> np.ndarray:
    """(..., n): the nearest voxels of (..., z, y, x)."""
    indices = np.clip(apply(grid.to_index, points).round().astype(int), 0, np.array(grid.size) - 1)
    return volume[..., *indices.T[::-1]]


def points_in(outline: Outline) -> np.ndarray:
    """(n, 3): its points or, of a large one, a random part of them."""
    flat = np.flatnonzero(outline.mask)
    if len(flat) > _MOST_POINTS:
        flat = np.random.default_rng(0).choice(flat, _MOST_POINTS, replace=False)
    return apply(outline.grid.to_world, np.stack(np.unravel_index(flat, outline.mask.shape)[::-1], 1))


def points_around(outline: Outline, distance_mm: float) -> np.ndarray:
    """(n, 3): a shell that lies about this far outside it."""
    step = distance_mm / 2
    lattice = Grid((1, 1, 1), affine(np.eye(3) * step))
    grid = lattice.cropped(outline.box_on(lattice, distance_mm + step))
    distance = ndimage.distance_transform_edt(~outline.on(grid), step)
    return apply(grid.to_world, np.argwhere(np.abs(distance - distance_mm) <= step / 2)[:, ::-1])
