"""A second opinion on a match to the template: the correlation of locally normalised intensities.

Mutual information is blind to sign. In a scan with little contrast inside, it can lay the template's dark skull on
bright marrow or scalp. Correlation cannot, and local normalisation keeps a large mass or shading from dominating it.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import torch

from ..io.grids import Grid
from .filters import regrid
from .information import BINS, Level, Objective, Samples, sampled
from .pyramid import RESOLUTIONS_MM, Pyramid
from .resampling import sample, transformed
from .samples import POINT_COUNTS, anchors_of, points_within, template_at
from .template import template_image

_WINDOW_MM = {8: 16, 4: 10, 2: 8}  # by resolution
_REACH_MM = {8: 30, 4: 14, 2: 14}  # beyond the brain
_MARROW_MM = (3.0, 9.0)  # dark in the template, but bright in many adults
_FLAIR_WEIGHTS = {"wm": 0.6, "gm": 0.72, "csf": 0.1}  # on the scale of the T1 template
_CHECK_MM = 4
_WEIGHT = 0.6  # beside the mutual information, in nats


def locally_normalised(values: torch.Tensor, grid: Grid, window_mm: float) -> torch.Tensor:
    """Z-scores within a Gaussian window, of intensities in bins. Variation below one bin is not amplified."""
    coarse = grid.with_spacing(np.maximum(grid.spacing, window_mm / 1.5))

    def local_mean(volume: torch.Tensor) -> torch.Tensor:
        return regrid(regrid(volume, grid, coarse, window_mm), coarse, grid)

    detail = values - local_mean(values)
    return detail * (local_mean(detail.square()) + 1).rsqrt()


@cache
def _template_edges(resolution: int, stripped: bool, device: torch.device) -> tuple[Samples, torch.Tensor]:
    """Points, each a class of its own, and what a T1, a T2 and a FLAIR show at them (points, 3)."""
    t1, t2, brain = (torch.from_numpy(template_image(name)[0]) for name in ("T1w", "T2w", "brain_mask"))
    tissue = sum(weight * template_image(name)[0] for name, weight in _FLAIR_WEIGHTS.items())
    images = torch.stack([t1, t2, torch.lerp(t1, torch.tensor(tissue), brain)]) * (brain if stripped else 1)
    source = template_image("T1w")[1]
    grid = source.with_spacing(max(2, 0.6 * resolution))
    images = regrid(images, source, grid, 0.5 * np.sqrt(resolution**2 - 4))
    brightest = sample(images, transformed(grid.to_unit, points_within(0, POINT_COUNTS[8]))).quantile(0.99, dim=1)
    bins = (images / brightest[:, None, None, None]).clamp(max=1) * (BINS - 1)
    points = points_within(_REACH_MM[resolution], POINT_COUNTS[resolution])
    if resolution == RESOLUTIONS_MM[-1]:
        distance = template_at("brain_distance", points)
        points = points[(distance < _MARROW_MM[0]) | (distance > _MARROW_MM[1])]
    edges = sample(locally_normalised(bins, grid, _WINDOW_MM[resolution]), transformed(grid.to_unit, points), "border")
    samples = Samples(points.to(device), torch.arange(len(points), device=device), 0, anchors_of(points).to(device))
    return samples, edges.T.contiguous().to(device)


def _best_correlation(values: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Of (..., points) with the likest of the (points, contrasts), so that a sequence's name plays no part."""
    values, expected = values - values.mean(-1, keepdim=True), expected - expected.mean(0)
    normalise = torch.nn.functional.normalize
    return (normalise(values, dim=-1) @ normalise(expected, dim=0)).amax(-1)


class EdgeObjective(Objective):
    def __init__(self, samples: Samples, level: Level, start: np.ndarray, rough: bool, expected: torch.Tensor) -> None:
        super().__init__(samples, level, start, rough)
        self._expected = expected[self.samples.classes]

    def similarity(self, values: torch.Tensor) -> tuple[float, torch.Tensor]:
        with torch.enable_grad():
            weighted = _WEIGHT * _best_correlation(values.requires_grad_(), self._expected)
        return float(weighted.detach()), len(values) * torch.autograd.grad(weighted, values)[0]


class Edges:
    """One scan's edges beside the template's. Each resolution is prepared when it is first needed."""

    def __init__(self, moving: Pyramid) -> None:
        self._moving = moving
        self._levels: dict[int, Level] = {}

    def _at(self, resolution: int, stripped: bool) -> tuple[Samples, torch.Tensor, Level]:
        level = self._moving.levels[resolution]
        if resolution not in self._levels:
            edges = locally_normalised(level.bins, level.grid, _WINDOW_MM[resolution])
            self._levels[resolution] = replace(level, bins=edges)
        return *_template_edges(resolution, stripped, level.bins.device), self._levels[resolution]

    def objective(self, resolution: int, stripped: bool, start: np.ndarray, rough: bool = False) -> EdgeObjective:
        samples, expected, level = self._at(resolution, stripped)
        return EdgeObjective(samples, level, start, rough, expected)

    def merit(self, resolution: int, stripped: bool, transforms: np.ndarray, points: int | None = None) -> np.ndarray:
        """The correlation under each of (n, 4, 4) transforms. A point out of view counts as unmatched."""
        samples, expected, level = self._at(resolution, stripped)
        values, seen = sampled(samples[:points], level, transforms)
        return _best_correlation(values * seen, expected[:points]).cpu().numpy()

    def correlation(self, stripped: bool, transform: np.ndarray) -> float:
        """Over what was imaged."""
        samples, expected, level = self._at(_CHECK_MM, stripped)
        seen = level.observes(samples, transform)
        return float(_best_correlation(sampled(samples, level, transform[None])[0][0, seen], expected[seen]))
