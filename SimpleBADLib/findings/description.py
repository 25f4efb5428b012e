"""Where a finding lies and how large it is."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import pdist

from ..core.study_record import Finding
from ..io.grids import RAS_TO_LPS, apply, in_lps_order
from .outlines import Outline
from .regions import labels_at, region_of, side_of
from .sampling import points_in


def _half_sphere(count: int) -> np.ndarray:
    """Evenly spread directions, as (3, count)."""
    height, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height])


_DIRECTIONS = _half_sphere(96)
_AXIAL_DIRECTIONS = np.stack([wave(np.linspace(0, np.pi, 32, endpoint=False)) for wave in (np.cos, np.sin)])
_IN_PLANE = np.ones((1, 3, 3), bool) & (np.arange(3) == 1)[:, None, None]


def diameter_of(outline: Outline) -> float:
    """The longest distance across it in any direction, in millimetres, from face to face."""
    z, y = np.nonzero(outline.mask.any(2))
    rows = outline.mask[z, y]
    ends = [np.stack([x, y, z], 1) for x in (rows.argmax(1), rows.shape[1] - 1 - rows[:, ::-1].argmax(1))]
    points = apply(outline.grid.to_world, np.concatenate(ends))
    along = points @ _DIRECTIONS
    farthest = points[np.concatenate([along.argmin(0), along.argmax(0)])]
    return float(pdist(farthest).max() + outline.grid.spacing.min())


def axial_diameter_of(outline: Outline) -> float:
    """The longest distance across a connected part of it in one of its axial slices, from face to face."""
    mask, grid = in_lps_order(outline.mask, outline.grid)
    parts = ndimage.label(mask, _IN_PLANE)[0]
    edge = mask & ~ndimage.binary_erosion(mask, _IN_PLANE)
    order = np.argsort(parts[edge], kind="stable")
    _, in_plane = np.linalg.qr(grid.to_world[:3, :2])
    along = np.argwhere(edge)[order, :0:-1] @ in_plane.T @ _AXIAL_DIRECTIONS
    starts = np.flatnonzero(np.diff(parts[edge][order], prepend=0))
    widths = np.maximum.reduceat(along, starts) - np.minimum.reduceat(along, starts)
    return float(widths.max() + grid.spacing[:2].min())


def describe(
    number: int,
    outline: Outline,
    peak: np.ndarray,
    to_patient: np.ndarray,
    strength: float,
    deviations: Mapping[str, float],
    healthy_rate: float | None = None,
) -> Finding:
    """`outline` and its `peak` are in the patient's space, into which `to_patient` takes template points."""
    to_template = np.linalg.inv(to_patient)
    points, axial = points_in(outline.moved(to_template)), axial_diameter_of(outline)
    known = {name: round(float(value), 1) for name, value in deviations.items() if np.isfinite(value)}
    return Finding(
        number=number,
        side=side_of(points),
        region=region_of(labels_at(points)),
        strength=round(float(strength), 2),
        peak_mni=apply(RAS_TO_LPS @ to_template, peak).round(1).tolist(),
        peak_ras=apply(RAS_TO_LPS, peak).round(1).tolist(),
        volume_ml=round(float(outline.volume_mm3) / 1000, 4),
        diameter_mm=round(max(diameter_of(outline), axial), 1),
        deviations=dict(sorted(known.items(), key=lambda item: -abs(item[1]))),
        healthy_rate=healthy_rate,
        axial_mm=round(axial, 1),
    )
