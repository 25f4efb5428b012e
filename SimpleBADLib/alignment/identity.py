"""Whether two aligned scans show the same person. Any two heads share an outline, but not their sulci."""

from enum import Enum
from functools import cache

import numpy as np
import torch

from .information import Samples, sampled
from .pyramid import Pyramid
from .samples import points_within

_POINTS, _DEPTH_MM = 24576, 5
_CELL_MM, _FEWEST_POINTS_PER_CELL, _FEWEST_CELLS = 28, 30, 12
_FINE_MM, _COARSE_MM = 2, 4

# The agreement below which a pair is two people. Other pairs have no measured margin, and can only be doubted.
_LIMITS = {
    ("FLAIR", "T1"): 0.19,
    ("FLAIR", "T1ce"): 0.17,
    ("FLAIR", "T2"): 0.21,
    ("T1", "T1ce"): 0.21,
    ("T1ce", "T2"): 0.2,
    ("T1", "T2"): 0.26,
    **{(name, name): 0.35 for name in ("T1", "T1ce", "T2", "FLAIR")},
}
_DOUBTFUL = 0.2
_THICK_MM, _CROSSED_SHARE = 3, 0.6  # thick slices in two planes share only about this much of their detail


class Identity(Enum):
    SAME = "same"
    DOUBTFUL = "doubtful"
    DIFFERENT = "different"


@cache
def _points(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """(n, 3) inside the template's brain, and the number of the cubic cell that each lies in."""
    points = points_within(-_DEPTH_MM, _POINTS)
    cells = np.unique(np.floor(points.numpy() / _CELL_MM) @ [1, 100, 10_000], return_inverse=True)[1]
    return points.to(device), torch.from_numpy(cells).to(device)


def _sulci(scan: Pyramid, samples: Samples, transform: np.ndarray) -> torch.Tensor:
    """A difference of Gaussians, squared with its sign so that sulci outweigh noise."""
    fine, coarse = (sampled(samples, scan.levels[mm], transform[None])[0][0] for mm in (_FINE_MM, _COARSE_MM))
    return ((fine - coarse) * (fine - coarse).abs()).double()


def anatomy_agreement(first: Pyramid, to_first: np.ndarray, second: Pyramid, to_second: np.ndarray) -> float:
    """The root mean square of their fine detail's correlation within cells, or NaN if they share too little.

    The transforms lead from the template, and are rigidly related. Correlating cell by cell lets the sign vary, as it
    does between T1 and FLAIR, and lets a lesion or a resection spoil only the cells that it lies in.
    """
    points, cells = _points(first.levels[_FINE_MM].bins.device)
    samples, pair = Samples(points, cells, 0, points), ((first, to_first), (second, to_second))
    for scan, transform in pair:
        samples = samples[scan.levels[_FINE_MM].observes(samples, transform)]
    if not len(samples):
        return np.nan
    a, b = (_sulci(scan, samples, transform) for scan, transform in pair)
    terms = (torch.ones_like(a), a, b, a * a, b * b, a * b)
    sums = torch.stack([torch.bincount(samples.classes, term) for term in terms]).cpu().numpy()
    count, sum_a, sum_b, sum_aa, sum_bb, sum_ab = sums[:, sums[0] > _FEWEST_POINTS_PER_CELL]
    if len(count) < _FEWEST_CELLS:
        return np.nan
    variances = (sum_aa - sum_a**2 / count) * (sum_bb - sum_b**2 / count)
    squared = (sum_ab - sum_a * sum_b / count) ** 2 / np.maximum(variances, 1e-12)
    return float(np.sqrt(max(np.average(squared - 1 / count, weights=count), 0)))  # chance alone gives 1 / count


def identity_of(first: str, a: Pyramid, to_a: np.ndarray, second: str, b: Pyramid, to_b: np.ndarray) -> Identity:
    """For two aligned scans with the names of their sequences, which may be one sequence from two exams."""
    agreement, spacings = anatomy_agreement(a, to_a, b, to_b), (a.scan.grid.spacing, b.scan.grid.spacing)
    if min(map(max, spacings)) >= _THICK_MM and spacings[0].argmax() != spacings[1].argmax():
        agreement /= _CROSSED_SHARE
    if agreement < _LIMITS.get((min(first, second), max(first, second)), 0):
        return Identity.DIFFERENT
    return Identity.DOUBTFUL if agreement < _DOUBTFUL else Identity.SAME
