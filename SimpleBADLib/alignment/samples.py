"""The points at which a registration compares two images: jittered, in and around the brain, always the same."""

from functools import cache

import numpy as np
import torch

from ..io.grids import apply
from .filters import smooth
from .information import BINS, Samples
from .pyramid import RESOLUTIONS_MM, Pyramid
from .resampling import sample, transformed
from .template import template_image

POINT_COUNTS = {8: 3072, 4: 8192, 2: 24576}
_REACH_MM = {8: 30, 4: 24, 2: 3.5}
_ZONE_EDGES_MM = (0.0, 6.0, 12.0, 18.0)
_ANCHOR_DEPTH_MM = 10
_T1_CLASSES, _T2_CLASSES = 8, 4
_TEMPLATE_RESOLUTION_MM = 2
_LEAST_SCALP_COVERAGE = 0.35
_SCALP_MM, _ABOVE_FACE_MM, _SCALP_POINTS = (6, 14), -20, 2048


@cache
def brain_centre() -> np.ndarray:
    brain, grid = template_image("brain_mask")
    return apply(grid.to_world, np.argwhere(brain > 0.5).mean(0)[::-1])


def template_at(name: str, points: torch.Tensor, sigma_mm: float = 0.0) -> torch.Tensor:
    values, grid = template_image(name)
    smoothed = smooth(torch.from_numpy(values), grid, sigma_mm) if sigma_mm else torch.from_numpy(values)
    return sample(smoothed[None], transformed(grid.to_unit, points), "border")[0]


@cache
def _candidates() -> tuple[torch.Tensor, torch.Tensor]:
    """Points of which any leading part is spread evenly too, and their distance outside the brain (negative inside)."""
    _, grid = template_image("brain_mask")
    unit = torch.quasirandom.SobolEngine(3, scramble=True, seed=0).draw(1 << 17) * 2 - 1
    points = transformed(np.linalg.inv(grid.to_unit), unit)
    return points, template_at("brain_distance", points)


def points_within(reach_mm: float, count: int) -> torch.Tensor:
    """(count, 3) in the brain and up to `reach_mm` beyond it."""
    points, distance = _candidates()
    return points[distance < reach_mm][:count]


@cache
def template_points(resolution: int) -> torch.Tensor:
    """(n, 3) in and around the brain.

    Coarse levels see the scalp and the air too, or else the brain's outline can settle on the scalp of a scan with
    little contrast inside. The finest level sees only the brain and its rim, which is what must fit.
    """
    return points_within(_REACH_MM[resolution], POINT_COUNTS[resolution])


@cache
def _anchors(resolution: int) -> torch.Tensor:
    return anchors_of(template_points(resolution))


def anchors_of(points: torch.Tensor) -> torch.Tensor:
    inwards = torch.nn.functional.normalize(torch.from_numpy(brain_centre()).float() - points)
    for _ in range(3):  # the way to the centre is not always the shortest way in
        points = points + inwards * (template_at("brain_distance", points) + _ANCHOR_DEPTH_MM).clamp(min=0)[:, None]
    return points


@cache
def _scalp_points() -> torch.Tensor:
    """(n, 3) in the skull and scalp, above the face."""
    points, distance = _candidates()
    scalp = (distance > _SCALP_MM[0]) & (distance < _SCALP_MM[1])
    return points[scalp & (points[:, 2] > _ABOVE_FACE_MM)][:_SCALP_POINTS]


def is_stripped(scan: Pyramid, transform: np.ndarray) -> bool:
    """Whether padding lies where the scalp would be."""
    level = scan.levels[RESOLUTIONS_MM[0]]
    unit_points = transformed(level.grid.to_unit @ transform, _scalp_points().to(level.bins.device))
    return bool(sample(level.covered, unit_points[level.sees(unit_points)]).mean() < _LEAST_SCALP_COVERAGE)


def displacement_mm(first: np.ndarray, second: np.ndarray) -> float:
    """How far two transforms from the template disagree, on average over the brain."""
    points = template_points(RESOLUTIONS_MM[-1]).numpy()
    return float(np.linalg.norm(apply(first, points) - apply(second, points), axis=1).mean())


def _quantile_bins(values: torch.Tensor, count: int) -> torch.Tensor:
    return values.argsort(stable=True).argsort() * count // len(values)


@cache
def template_samples(resolution: int, device: torch.device) -> Samples:
    """Points classed by the template's T1, T2 and depth at once, so one set serves any sequence, stripped or not."""
    points = template_points(resolution)
    sigma = 0.5 * np.sqrt(resolution**2 - _TEMPLATE_RESOLUTION_MM**2)
    t1, t2 = template_at("T1w", points, sigma), template_at("T2w", points, sigma)
    zones = torch.bucketize(template_at("brain_distance", points), torch.tensor(_ZONE_EDGES_MM))
    classes = torch.zeros(len(points), dtype=torch.long)
    class_count = 0
    for zone in zones.unique():
        members = (zones == zone).nonzero()[:, 0]
        t1_classes = _T1_CLASSES if zone == 0 else _T1_CLASSES // 2
        t2_classes = _T2_CLASSES if zone <= 1 else 1
        by_t1 = _quantile_bins(t1[members], t1_classes)
        for t1_class in range(t1_classes):
            group = members[by_t1 == t1_class]
            classes[group] = class_count + _quantile_bins(t2[group], t2_classes)
            class_count += t2_classes
    return Samples(points.to(device), classes.to(device), class_count, _anchors(resolution).to(device))


def reference_samples(reference: Pyramid, transform: np.ndarray, resolution: int) -> Samples:
    """The template's points carried into a registered scan, and classed by its intensities."""
    level = reference.levels[resolution]
    points = transformed(transform, template_points(resolution).to(level.bins.device))
    unit_points = transformed(level.grid.to_unit, points)
    classes = sample(level.bins, unit_points, "border")[0].round().long()
    samples = Samples(points, classes, BINS, transformed(transform, _anchors(resolution).to(points.device)))
    return samples[level.observes(samples, np.eye(4))]
