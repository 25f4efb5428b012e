"""Whether a T1-weighted scan is after contrast, from the brightness of the venous sinuses and the nasal mucosa."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from ..io.grids import RAS_TO_LPS, apply
from ..io.scans import Scan
from .resampling import transformed
from .samples import points_within, template_at

_BRIGHTEST = 0.9  # the quantile of a site that stands for its vessel, wherever in the site that runs
_FEWEST_POINTS = 30
_SITE_SPACING_MM, _WHITE_POINTS, _WHITE_WITHIN_MM = 2, 8192, 25
_MARGIN = 0.04  # a score nearer than this to the boundary is doubtful
_BOUNDARY, _BOUNDARY_RANGE = 0.03, (-0.04, 0.1)  # about where the sites are as bright as white matter


@cache
def _sites() -> list[tuple[np.ndarray, np.ndarray]]:
    """Template points (n, 3) of each site, and of the white matter near it, which shares its shading."""

    def box(*ranges: tuple[int, int]) -> tuple[torch.Tensor, torch.Tensor]:
        ras = torch.cartesian_prod(*(torch.arange(low, high + 1.0, _SITE_SPACING_MM) for low, high in ranges))
        return ras, template_at("brain_distance", transformed(RAS_TO_LPS, ras))

    midline, distance = box((-5, 5), (-110, -30), (5, 85))
    sagittal_sinus = midline[(distance > -6) & (distance < 2)]
    tentorial, _ = box((-4, 4), (-87, -56), (-20, 18))
    straight_sinus = tentorial[(tentorial[:, 2] - (0.7 * tentorial[:, 1] + 49)).abs() < 8]
    occipital, distance = box((-70, 70), (-100, -46), (-33, -19))
    transverse_sinuses = occipital[(distance > -5) & (distance < 2)]
    nasal_mucosa, _ = box((-8, 8), (27, 43), (-56, -40))

    inside = points_within(0, _WHITE_POINTS)
    white, sites = inside[template_at("wm", inside) > 0.8], []
    for ras in (sagittal_sinus, straight_sinus, transverse_sinuses, nasal_mucosa):
        points = transformed(RAS_TO_LPS, ras)
        distance = torch.cdist(white, points[::8]).amin(1)
        sites.append((points.numpy(), white[distance < distance.min() + _WHITE_WITHIN_MM].numpy()))
    return sites


def _intensities(scan: Scan, transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Of the nearest voxels, where those are covered."""
    indices = apply(scan.grid.to_index @ transform, points).round().astype(int)
    voxels = tuple(indices[((indices >= 0) & (indices < scan.grid.size)).all(1)].T[::-1])
    return scan.values[voxels][scan.covered[voxels]]


def enhancement(scan: Scan, transform: np.ndarray) -> float:
    """The mean log ratio of the sites to white matter: positive after contrast, NaN if no site is covered."""
    black, ratios = min(float(scan.values[::4, ::4, ::4].min()), 0), []
    for site in _sites():
        vessel, white = (_intensities(scan, transform, points) - black for points in site)
        if min(len(vessel), len(white)) >= _FEWEST_POINTS and min(np.median(vessel), np.median(white)) > 0:
            ratios.append(np.quantile(vessel, _BRIGHTEST) / np.median(white))
    return float(np.log(ratios).mean()) if ratios else np.nan


def shows_contrast(scan: Scan, transform: np.ndarray) -> bool:
    return enhancement(scan, transform) >= _BOUNDARY + _MARGIN


def are_after_contrast(enhancements: Sequence[float]) -> tuple[list[bool], bool]:
    """For the T1-weighted scans of one study, with whether that is in doubt. They move each other's boundary."""
    scores, boundary = np.array(enhancements), _BOUNDARY
    if np.ptp(scores) > 2 * _MARGIN:
        boundary = np.clip((scores.min() + scores.max()) / 2, *_BOUNDARY_RANGE)
    return (scores > boundary).tolist(), not (np.abs(scores - boundary) >= _MARGIN).all()
