"""The voxels of a finding, and how they are carried from one grid to another."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..io.grids import Grid, apply

_NEIGHBOURS = np.array(list(itertools.product(range(-2, 3), repeat=3)))
_TIE_BREAK = 1e-3  # voxels, so that rounding errors do not decide for points on a face


@dataclass(frozen=True, eq=False)
class Outline:
    mask: np.ndarray  # bool (z, y, x), cropped to its voxels, of which there is at least one
    grid: Grid

    @classmethod
    def of_voxels(cls, flat: np.ndarray, grid: Grid) -> "Outline":
        indices = np.unravel_index(flat, grid.shape)
        box = tuple(slice(axis.min(), axis.max() + 1) for axis in indices)
        mask = np.zeros(grid.cropped(box).shape, bool)
        mask[tuple(axis - edge.start for axis, edge in zip(indices, box, strict=True))] = True
        return cls(mask, grid.cropped(box))

    def moved(self, matrix: np.ndarray) -> "Outline":
        return Outline(self.mask, Grid(self.grid.size, matrix @ self.grid.to_world))

    @property
    def points(self) -> np.ndarray:
        return apply(self.grid.to_world, np.argwhere(self.mask)[:, ::-1])

    @property
    def middle(self) -> np.ndarray:
        """The point nearest to its centre that belongs to it."""
        points = self.points
        return points[np.square(points - points.mean(0)).sum(1).argmin()]

    def contains(self, point: np.ndarray) -> bool:
        index = apply(self.grid.to_index, point).round().astype(int)
        return bool(((index >= 0) & (index < self.grid.size)).all() and self.mask[tuple(index[::-1])])


def outlines_in(labels: np.ndarray, grid: Grid) -> dict[int, Outline]:
    boxes = enumerate(ndimage.find_objects(labels), 1)
    return {number: Outline(labels[box] == number, grid.cropped(box)) for number, box in boxes if box}


def resampled(values: np.ndarray, to_index: np.ndarray, target: Grid, order: int, outside: float = 0) -> np.ndarray:
    """`values` on `target`, whose points `to_index` takes to their (x, y, z) indices."""
    zyx = [2, 1, 0, 3]
    matrix = (to_index @ target.to_world)[np.ix_(zyx, zyx)]
    matrix[:3, 3] += _TIE_BREAK
    mode = "constant" if order else "grid-constant"  # which reaches to the outer faces of the outer voxels
    return ndimage.affine_transform(values, matrix, 0, target.shape, order=order, mode=mode, cval=outside)


def label_image(outlines: Mapping[int, Outline], grid: Grid) -> np.ndarray:
    """Each outline under its number, the lower number on top. One that falls between voxels keeps the nearest."""
    labels = np.zeros(grid.shape, np.min_scalar_type(max(outlines, default=0)))
    size, to_index = np.array(grid.size), grid.to_index
    for number, outline in sorted(outlines.items()):
        corners = np.array(list(itertools.product(*((-0.5, length - 0.5) for length in outline.grid.size))))
        indices = apply(to_index @ outline.grid.to_world, corners)
        low, high = np.clip([np.ceil(indices.min(0)), np.floor(indices.max(0)) + 1], 0, size).astype(int)
        box = tuple(map(slice, low[::-1], high[::-1]))
        inside = labels[box] == 0
        if inside.size:
            inside &= resampled(outline.mask, outline.grid.to_index, grid.cropped(box), 0)
        if inside.any():
            labels[box][inside] = number
        else:
            _claim_nearest(labels, grid, outline.middle, number)
    return labels


def _claim_nearest(labels: np.ndarray, grid: Grid, point: np.ndarray, number: int) -> None:
    """Takes no other outline's last voxel, and none far away."""
    near = apply(grid.to_index, point).round().astype(int) + _NEIGHBOURS
    near = near[((near >= 0) & (near < grid.size)).all(1)]
    for x, y, z in near[np.linalg.norm(apply(grid.to_world, near) - point, axis=1).argsort()]:
        if not labels[z, y, x] or np.count_nonzero(labels == labels[z, y, x]) > 1:
            labels[z, y, x] = number
            return
