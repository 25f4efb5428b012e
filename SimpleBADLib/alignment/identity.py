"""Whether two aligned scans show the same person. Any two heads share an outline, but not their sulci."""

from enum import Enum
from functools import cache

import numpy as np
import torch

from .information import Samples, sampled
from .problem import Problem
from .pyramid import Pyramid
from .samples import displacement_mm, points_within
from .torch_engine import refine

_POINTS, _DEPTH_MM = 24576, 5
_CELL_MM, _FEWEST_POINTS_PER_CELL, _FEWEST_CELLS = 28, 30, 12
_FINE_MM, _COARSE_MM = 2, 4

_SURE, _SURE_IN_ONE_SEQUENCE = 0.35, 0.5  # agreements that neither two people nor a mirror image reach
_LEAST_LEAD = 0.07  # over the mirror image
_THICK_MM, _CROSSED_SHARE = 3, 0.6  # thick slices in two planes share only about this much of their detail
_IN_PLACE_MM = 1.2
_MEASURED = {"T1", "T1ce", "T2", "FLAIR"}  # pairs with any other have no known margin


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
    """For two aligned scans with the names of their sequences, which may be one sequence from two exams.

    How well strangers agree depends on contrast, noise and slices. A mirror image measures that for this very pair: a
    person's own scan agrees better than its mirror image, and a stranger's does not.
    """
    agreement = anatomy_agreement(a, to_a, b, to_b)
    if np.isnan(agreement) or agreement >= (_SURE_IN_ONE_SEQUENCE if first == second else _SURE):
        return Identity.SAME
    mirror = refine(Problem.to_reference(b, a, to_a), to_b @ np.diag([-1, 1, 1, 1]) @ np.linalg.inv(to_a))
    lead = agreement - anatomy_agreement(a, to_a, b, mirror @ to_a)
    spacings = a.scan.grid.spacing, b.scan.grid.spacing
    if min(map(max, spacings)) >= _THICK_MM and spacings[0].argmax() != spacings[1].argmax():
        lead /= _CROSSED_SHARE
    if lead >= _LEAST_LEAD or np.isnan(lead):  # a sagittal slab may miss its mirror image
        return Identity.SAME
    # Severe motion smears the sulci too. But two people's heads do not lie in the very same place.
    excused = not {first, second} <= _MEASURED or (first != second and displacement_mm(to_a, to_b) < _IN_PLACE_MM)
    return Identity.DOUBTFUL if excused and lead > -_LEAST_LEAD else Identity.DIFFERENT
