"""A mask's lesions, as its connected parts."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..io.grids import Grid, apply

SMALLEST_MM3 = 14  # a sphere 3 mm across; smaller parts of a mask are no lesions, nor smaller clusters findings
SIZE_CLASSES = {"tiny": (0, 0.1), "small": (0.1, 1), "medium": (1, 10), "large": (10, np.inf)}  # in ml
NEIGHBOURS = np.ones((3, 3, 3))


@dataclass(frozen=True, eq=False)
class Lesions:
    """Told apart and measured on the mask's own grid, where the smallest still exist."""

    inside: np.ndarray  # bool (z, y, x), the mask
    grid: Grid  # its voxels, in template points
    voxel_ml: float
    owners: np.ndarray  # (marked voxels,) the part that each belongs to
    nearest: np.ndarray  # (marked voxels,) the flat index of the nearest voxel on the model's grid, or -1

    @classmethod
    def of(cls, inside: np.ndarray, grid: Grid, to_mask: np.ndarray, model: Grid) -> "Lesions":
        box, in_template = _box(inside, 0), Grid(grid.size, np.linalg.inv(to_mask) @ grid.to_world)
        owners = ndimage.label(inside[box], NEIGHBOURS)[0][inside[box]] - 1
        to_model = model.to_index @ in_template.cropped(box).to_world
        indices = apply(to_model, np.argwhere(inside[box])[:, ::-1]).round().astype(int)
        flat = np.ravel_multi_index(tuple(indices.T[::-1]), model.shape, mode="clip")
        on_grid = ((indices >= 0) & (indices < model.size)).all(1)
        return cls(inside, in_template, float(grid.spacing.prod()) / 1000, owners, np.where(on_grid, flat, -1))

    @property
    def volumes_ml(self) -> np.ndarray:
        """(parts,)"""
        return np.bincount(self.owners) * self.voxel_ml

    @property
    def counted(self) -> np.ndarray:
        """bool (parts,): those that are large enough to be lesions."""
        return (1000 * self.volumes_ml).round(3) >= SMALLEST_MM3

    def within(self, volume: np.ndarray) -> np.ndarray:
        """For each marked voxel, whether it lies in a bool volume on the model's grid."""
        return volume.ravel()[self.nearest] & (self.nearest >= 0)


def _box(inside: np.ndarray, border: int) -> tuple[slice, ...]:
    tight = ndimage.find_objects(inside.view(np.uint8))[0]
    sides = zip(tight, inside.shape, strict=True)
    return tuple(slice(max(axis.start - border, 0), min(axis.stop + border, length)) for axis, length in sides)


def dilated(inside: np.ndarray, millimetres: float, spacing: float) -> np.ndarray:
    result, box = np.zeros_like(inside), _box(inside, int(millimetres / spacing) + 1)
    result[box] = ndimage.distance_transform_edt(~inside[box], sampling=spacing) <= millimetres
    return result


def size_class(volume_ml: float) -> str:
    return next(name for name, (_, limit) in SIZE_CLASSES.items() if volume_ml < limit)
