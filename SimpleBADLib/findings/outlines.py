"""The voxels of a finding, and how they are carried from one grid to another."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..io.grids import Grid, apply, bounding_box

TOUCHING = np.ones((3, 3, 3), bool)  # voxels are connected by a face, an edge or a corner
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

    @classmethod
    def of_mask(cls, mask: np.ndarray, grid: Grid) -> "Outline":
        box = bounding_box(mask)
        return cls(mask[box], grid.cropped(box))

    def moved(self, matrix: np.ndarray) -> "Outline":
        return Outline(self.mask, Grid(self.grid.size, matrix @ self.grid.to_world))

    @property
    def points(self) -> np.ndarray:
        return apply(self.grid.to_world, np.argwhere(self.mask)[:, ::-1])

    @property
    def middle(self) -> np.ndarray:
        return self.nearest_to(self.points.mean(0))

    def nearest_to(self, point: np.ndarray) -> np.ndarray:
        """The centre of its nearest voxel."""
        points = self.points
        return points[np.square(points - point).sum(1).argmin()]

    def filled(self) -> "Outline":
        """With whatever it encloses, such as necrosis."""
        around = ndimage.label(np.pad(~self.mask, 1, constant_values=True))[0]
        return Outline(around[1:-1, 1:-1, 1:-1] != around[0, 0, 0], self.grid)

    @property
    def volume_mm3(self) -> float:
        return np.count_nonzero(self.mask) * abs(float(np.linalg.det(self.grid.to_world)))

    def box_on(self, grid: Grid, margin_mm: float = 0) -> tuple[slice, ...]:
        """The voxels of another grid's lattice that hold it. The box may reach beyond that grid."""
        corners = np.array(list(itertools.product(*((-0.5, length - 0.5) for length in self.grid.size))))
        indices, margin = apply(grid.to_index @ self.grid.to_world, corners), margin_mm / grid.spacing
        low, high = np.floor([indices.min(0) - margin + 0.5, indices.max(0) + margin + 1.5]).astype(int)
        return tuple(map(slice, low[::-1], high[::-1]))

    def on(self, grid: Grid) -> np.ndarray:
        """Bool (z, y, x): the voxels whose centre lies in it, and the one at its middle."""
        mask = resampled(self.mask, self.grid.to_index, grid, 0)
        if not mask.any():
            index = np.clip(apply(grid.to_index, self.middle).round().astype(int), 0, np.array(grid.size) - 1)
            mask[*index[::-1]] = True
        return mask

    def voxels_of(self, grid: Grid) -> np.ndarray:
        """The same as flat indices, for a large grid. Whatever lies beyond it is moved to its edge."""
        box = self.box_on(grid)
        indices = np.argwhere(self.on(grid.cropped(box))) + [axis.start for axis in box]
        return np.ravel_multi_index(tuple(indices.T), grid.shape, mode="clip")

    def share_beyond(self, grid: Grid) -> float:
        indices = apply(grid.to_index, self.points).round()
        return float(((indices < 0) | (indices >= grid.size)).any(1).mean())

    def contains(self, point: np.ndarray) -> bool:
        index = apply(self.grid.to_index, point).round().astype(int)
        return bool(((index >= 0) & (index < self.grid.size)).all() and self.mask[tuple(index[::-1])])


def largest_part(mask: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The connected part of a mask that has the most voxels `within` another."""
    parts = ndimage.label(mask, TOUCHING)[0]
    return parts == np.bincount(parts[mask & within]).argmax()


def _spanning(lattice: Grid, boxes: Iterable[tuple[slice, ...]]) -> Grid:
    axes = zip(*boxes, strict=True)
    return lattice.cropped(tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in axes))


def extended(grid: Grid, outlines: Iterable[Outline]) -> Grid:
    """With as many more voxels as it takes to hold them."""
    whole = tuple(slice(0, length) for length in grid.shape)
    return _spanning(grid, [whole, *(outline.box_on(grid) for outline in outlines)])


def united(outlines: Sequence[Outline]) -> Outline:
    """What is connected of overlapping outlines, on the voxels of the first."""
    lattice = outlines[0].grid
    grid = _spanning(lattice, (outline.box_on(lattice) for outline in outlines))
    mask = np.zeros(grid.shape, bool)
    for outline in outlines:
        mask.flat[outline.voxels_of(grid)] = True
    return Outline.of_mask(largest_part(mask, mask), grid)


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
