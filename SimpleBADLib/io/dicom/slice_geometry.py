"""Where a stack's slices lie, by their headers."""

from dataclasses import dataclass

import numpy as np

from ..grids import MAX_VOXELS, Grid, affine
from .headers import Slice, number_of

_SAME_PLACE_MM = 0.02
_UNEVEN, _GAP = 0.2, 1.5  # of the usual step
_OFF_GRID = 0.25  # of a voxel
_UNIT_TOLERANCE = 0.01


@dataclass(frozen=True)
class Layout:
    normal: tuple[float, ...] = ()
    spacing: float | None = None
    depth: float | None = None
    repeats: int = 1
    flaw: str = ""


def layout_of(slices: list[Slice]) -> Layout:
    first = slices[0]
    if len(first.axes) != 6 or any(len(part.position) != 3 for part in slices):
        return Layout(flaw="it states no orientation or position, so left and right are unknown")
    normal = np.cross(first.axes[:3], first.axes[3:])
    if (
        abs(np.linalg.norm(normal) - 1) > _UNIT_TOLERANCE
        or any(len(part.spacing) != 2 for part in slices)
        or min(first.spacing) <= 0
    ):
        return Layout(flaw="its orientation or pixel size is missing or impossible")
    if (voxels := first.size[0] * first.size[1] * len(slices)) > MAX_VOXELS:
        return Layout(flaw=f"it has {voxels:,} voxels, and the limit is {MAX_VOXELS:,}")
    if is_mosaic(first):
        return Layout(tuple(normal), repeats=len(slices))
    heights = np.sort(np.array([part.position for part in slices]) @ normal)
    starts = np.flatnonzero(np.diff(heights, prepend=-np.inf) > _SAME_PLACE_MM)
    steps, counts = np.diff(heights[starts]), np.diff(starts, append=len(heights))
    if not len(steps):
        return Layout(flaw="it is a single slice")
    step, flaw = float(np.median(steps)), ""
    if np.abs(steps - step).max() > _UNEVEN * step:
        odd = int(np.abs(steps - step).argmax())
        cause = "a slice is missing" if steps[odd] > _GAP * step else "its slices are unevenly spaced"
        flaw = f"{cause}: {steps[odd]:.1f} mm follow slice {odd + 1} of {len(starts)}, and {step:.1f} mm are usual"
    elif np.ptp(counts):
        flaw = f"a slice is missing or doubled: its places have between {counts.min()} and {counts.max()} images"
    return Layout(tuple(normal), step, step * len(starts), int(counts.min()), flaw)


def volumes_of(slices: list[Slice]) -> list[list[Slice]]:
    """Of a flawless stack: each volume gets one slice of every place, in the order of the places."""
    layout = layout_of(slices)
    by_height = sorted(slices, key=lambda part: float(np.dot(part.position, layout.normal)))
    places = [by_height[start : start + layout.repeats] for start in range(0, len(slices), layout.repeats)]
    in_order = [sorted(place, key=lambda part: number_of(part.header, "InstanceNumber") or 0) for place in places]
    return [list(volume) for volume in zip(*in_order, strict=True)]


def image_numbers(slices: list[Slice]) -> list[int]:
    """Of the first volume's slices: a classic file's instance number, or the number of an enhanced file's frame."""
    return [
        int(number_of(part.header, "InstanceNumber") or 0) if part.frame is None else part.frame + 1
        for part in volumes_of(slices)[0]
    ]


def is_mosaic(part: Slice) -> bool:
    """Siemens tiles a volume's slices into one picture, whose header does not say where each lies."""
    return "MOSAIC" in part.image_type


def upright_grid(volume: list[Slice], slices: list[Slice]) -> Grid | None:
    """Of `volume`, with its rows from the bottom up. None if one of `slices` lies off it."""
    first, last = volume[0], volume[-1]
    along = np.array(first.axes[:3]) / np.linalg.norm(first.axes[:3])
    normal = np.cross(along, first.axes[3:])
    normal /= np.linalg.norm(normal)
    step = np.subtract(last.position, first.position) @ normal / (len(volume) - 1)
    axes = np.column_stack([along, np.cross(normal, along), normal]) * (*first.spacing, step)
    indices = np.linalg.solve(axes, (np.array([part.position for part in slices]) - first.position).T).T
    stretch = np.abs(np.array([part.spacing for part in slices]) / first.spacing - 1) * first.size
    if max(np.abs(indices - indices.round() * (0, 0, 1)).max(), stretch.max()) > _OFF_GRID:
        return None
    bottom_up = affine(np.diag([1, -1, 1]), (0, first.size[1] - 1, 0))
    return Grid((*first.size, len(volume)), affine(axes, first.position) @ bottom_up)
