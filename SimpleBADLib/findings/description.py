"""Where a finding lies and how large it is."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from ..core.study_record import Finding
from ..io.grids import RAS_TO_LPS, apply
from .outlines import Outline
from .regions import region_of, side_of


def _half_sphere(count: int) -> np.ndarray:
    """Evenly spread directions, as (3, count)."""
    height, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height])


_DIRECTIONS = _half_sphere(96)


def diameter_of(outline: Outline) -> float:
    """The longest distance across it in any direction, in millimetres, from face to face."""
    z, y = np.nonzero(outline.mask.any(2))
    rows = outline.mask[z, y]
    ends = [np.stack([x, y, z], 1) for x in (rows.argmax(1), rows.shape[1] - 1 - rows[:, ::-1].argmax(1))]
    points = apply(outline.grid.to_world, np.concatenate(ends))
    along = points @ _DIRECTIONS
    farthest = points[np.concatenate([along.argmin(0), along.argmax(0)])]
    return float(pdist(farthest).max() + outline.grid.spacing.min())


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
    points = outline.moved(to_template).points
    known = {name: round(float(value), 1) for name, value in deviations.items() if np.isfinite(value)}
    return Finding(
        number=number,
        side=side_of(points),
        region=region_of(points),
        strength=round(float(strength), 2),
        peak_mni=apply(RAS_TO_LPS @ to_template, peak).round(1).tolist(),
        peak_ras=apply(RAS_TO_LPS, peak).round(1).tolist(),
        volume_ml=round(len(points) * abs(float(np.linalg.det(outline.grid.to_world))) / 1000, 4),
        diameter_mm=round(diameter_of(outline), 1),
        deviations=dict(sorted(known.items(), key=lambda item: -abs(item[1]))),
        healthy_rate=healthy_rate,
    )


def redescribe(number: int, finding: Finding | None, outline: Outline, to_patient: np.ndarray) -> Finding:
    """A finding as a reader has redrawn it. One that the reader added has no strength."""
    if finding is None:
        return describe(number, outline, outline.middle, to_patient, np.nan, {})
    peak = apply(RAS_TO_LPS, np.array(finding.peak_ras))
    new = describe(number, outline, peak if outline.contains(peak) else outline.middle, to_patient, 0, {})
    return replace(new, strength=finding.strength, deviations=finding.deviations, healthy_rate=finding.healthy_rate)
