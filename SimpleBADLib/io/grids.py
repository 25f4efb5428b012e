"""Voxel grids in physical space. Points are LPS millimetres, as in ITK. Arrays are indexed (z, y, x)."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

MAX_VOXELS = 300_000_000
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])

_AXIS_STEP_MM, _ORIGIN_STEP_MM = 1e-5, 1e-3
_NO_TIES = 0.50137  # instead of a half, on which the round numbers of headers would fall

_THICK_SLICES = 1.5  # times the finest spacing


def affine(linear: np.ndarray, offset: np.ndarray | tuple[float, ...] | float = 0.0) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, offset
    return matrix


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (..., 3) under a 4x4 matrix."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """The tightest box around what is true in (z, y, x), or () if nothing is."""
    rows, columns = np.asarray(mask.any(2)), np.asarray(mask.any(0))
    extents = [np.flatnonzero(along) for along in (rows.any(1), rows.any(0), columns.any(0))]
    return tuple(slice(int(filled[0]), int(filled[-1]) + 1) for filled in extents if len(filled))


@dataclass(frozen=True, eq=False)
class Grid:
    size: tuple[int, ...]  # x, y, z
    to_world: np.ndarray  # 4x4, from (x, y, z) indices

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size[::-1]

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.to_world[:3, :3], axis=0)

    @property
    def slice_axis(self) -> int | None:
        """The axis across the slices, if they are thick."""
        return int(self.spacing.argmax()) if self.spacing.max() > _THICK_SLICES * self.spacing.min() else None

    @property
    def centre(self) -> np.ndarray:
        return apply(self.to_world, (np.array(self.size) - 1) / 2)

    @property
    def corner_indices(self) -> np.ndarray:
        return np.array(list(itertools.product(*((0, size - 1) for size in self.size))))

    @cached_property
    def to_index(self) -> np.ndarray:
        return np.linalg.inv(self.to_world)

    @property
    def to_unit(self) -> np.ndarray:
        """From points to the cube [-1, 1]³ that spans the voxels' outer faces, which torch samples in."""
        size = np.array(self.size)
        return affine(np.diag(2 / size), 1 / size - 1) @ self.to_index

    def with_spacing(self, spacing: float | np.ndarray) -> "Grid":
        """The same axes and centre, and the same extent to within a voxel."""
        old = np.array(self.size)
        step = spacing / self.spacing
        new = np.maximum(np.ceil(old / step - 1e-3), 1).astype(int)
        return Grid(tuple(new.tolist()), self.to_world @ affine(np.diag(step), (old - 1 - (new - 1) * step) / 2))

    @property
    def is_sheared(self) -> bool:
        direction = self.to_world[:3, :3] / self.spacing
        return not np.allclose(direction.T @ direction, np.eye(3), atol=1e-4)

    def isotropic(self, spacing: float) -> "Grid":
        """Cubic voxels over the same extent, on the nearest axes at right angles."""
        left, _, right = np.linalg.svd(self.to_world[:3, :3] / self.spacing)
        axes = left @ right
        extent = np.abs(axes.T @ self.to_world[:3, :3]) @ self.size
        size = np.maximum(np.ceil(extent / spacing - 0.01), 1).astype(int)
        return Grid(tuple(size.tolist()), affine(axes * spacing, self.centre - axes @ (size - 1) * spacing / 2))

    def rounded(self) -> "Grid":
        """The same bits, whichever program read the header: registration magnifies a change in the last digit."""
        steps = np.array([_AXIS_STEP_MM] * 3 + [_ORIGIN_STEP_MM])
        rounded = np.floor(self.to_world[:3] / steps + _NO_TIES) * steps
        return Grid(self.size, affine(rounded[:, :3], rounded[:, 3]))

    def cropped(self, box: tuple[slice, ...]) -> "Grid":
        """The grid of `array[box]`."""
        size = tuple(int(axis.stop - axis.start) for axis in box[::-1])
        return Grid(size, self.to_world @ affine(np.eye(3), tuple(axis.start for axis in box[::-1])))


def in_lps_order(values: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    """The same image with its axes permuted and flipped to run nearest to left, posterior and superior.

    No voxel moves in space. It makes every result independent of how the file happened to be stored.
    """
    direction = grid.to_world[:3, :3] / grid.spacing
    order = max(itertools.permutations(range(3)), key=lambda axes: np.abs(direction[range(3), axes]).sum())
    to_stored = affine(np.zeros((3, 3)))
    values = values.transpose([2 - axis for axis in order[::-1]])
    for new, old in enumerate(order):
        to_stored[old, new] = 1
        if direction[new, old] < 0:
            to_stored[old, new], to_stored[old, 3] = -1, grid.size[old] - 1
            values = np.flip(values, 2 - new)
    return values, Grid(values.shape[::-1], grid.to_world @ to_stored)
