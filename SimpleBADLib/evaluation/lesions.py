"""Lesions and findings as connected clusters."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..io.grids import Grid, apply, bounding_box

SMALLEST_FINDING_MM3 = 14  # a sphere 3 mm across
SIZE_CLASSES = {"tiny": (0, 0.1), "small": (0.1, 1), "medium": (1, 10), "large": (10, np.inf)}  # in ml

_NEIGHBOURS = np.ones((3, 3, 3))


@dataclass(frozen=True, eq=False)
class Lesions:
    """Told apart and measured on the mask's own grid, where the smallest still exist."""

    volumes_ml: np.ndarray  # (lesions,)
    owners: np.ndarray  # (marked voxels,) the lesion that each belongs to
    nearest: np.ndarray  # (marked voxels,) the flat index of the nearest voxel on the model's grid, or -1

    @classmethod
    def of(cls, inside: np.ndarray, grid: Grid, to_mask: np.ndarray, model: Grid) -> "Lesions":
        box = bounding_box(inside)
        numbers = ndimage.label(inside[box], _NEIGHBOURS)[0]
        owners = numbers[inside[box]] - 1
        to_model = model.to_index @ np.linalg.inv(to_mask) @ grid.cropped(box).to_world
        indices = apply(to_model, np.argwhere(inside[box])[:, ::-1]).round().astype(int)
        flat = np.ravel_multi_index(tuple(indices.T[::-1]), model.shape, mode="clip")
        on_grid = ((indices >= 0) & (indices < model.size)).all(1)
        return cls(np.bincount(owners) * grid.spacing.prod() / 1000, owners, np.where(on_grid, flat, -1))

    def within(self, volume: np.ndarray) -> np.ndarray:
        """For each marked voxel, whether it lies in a bool volume on the model's grid."""
        return volume.ravel()[self.nearest] & (self.nearest >= 0)

    def touched_by(self, volume: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, self.within(volume)) > 0


def findings_in(above: np.ndarray, spacing: float) -> tuple[np.ndarray, int]:
    """The clusters of a bool volume that are large enough to count, as a volume, and their number."""
    numbers = ndimage.label(above, _NEIGHBOURS)[0]
    large = np.bincount(numbers[above], minlength=1) * spacing**3 >= SMALLEST_FINDING_MM3
    return large[numbers], int(large.sum())


def dilated(inside: np.ndarray, millimetres: float, spacing: float) -> np.ndarray:
    result, border = np.zeros_like(inside), int(millimetres / spacing) + 1
    box = tuple(slice(max(axis.start - border, 0), axis.stop + border) for axis in bounding_box(inside))
    result[box] = ndimage.distance_transform_edt(~inside[box], sampling=spacing) <= millimetres
    return result


def size_class(volume_ml: float) -> str:
    return next(name for name, (_, limit) in SIZE_CLASSES.items() if volume_ml < limit)
