"""Aligns a study: its reference to the template, and the other sequences to the reference."""

from dataclasses import dataclass

import numpy as np
import torch

from ..core.sequences import by_preference_as_reference, is_diffusion
from ..core.study_record import Quality
from ..io.scans import Scan
from . import ants_engine, torch_engine
from .problem import Problem
from .pyramid import RESOLUTIONS_MM, Pyramid
from .quality import check, sharpness_limits
from .resampling import sample, transformed
from .samples import scalp_points

_WHOLE_HEAD_MM = 100
_SLAB_SHARE = 0.8  # of the deepest sequence
_LEAST_SCALP_COVERAGE = 0.35


@dataclass(frozen=True)
class Alignment:
    reference: str
    transforms: dict[str, np.ndarray]  # from template points to the sequence's; failed ones are there to be shown
    quality: dict[str, Quality]
    stripped: bool

    @property
    def passed(self) -> dict[str, np.ndarray]:
        return {name: transform for name, transform in self.transforms.items() if self.quality[name].passed}


def register_study(
    scans: dict[str, Scan],
    engine: str,
    device: torch.device,
    start: np.ndarray | None = None,
    reference: str | None = None,
) -> Alignment:
    """If the reference fails, no other sequence is tried."""
    order = by_preference_as_reference(scans)
    reference = reference or _reference_among(order, scans)
    others = [name for name in order if name != reference]
    pyramid = Pyramid(scans[reference], device)
    to_reference, reference_quality = _register(Problem.to_template(pyramid), reference, engine, start)
    transforms, quality = {reference: to_reference}, {reference: reference_quality}
    for name in others if reference_quality.passed else []:
        if twin := next((done for done in transforms if _one_acquisition(scans, done, name)), None):
            transforms[name], quality[name] = transforms[twin], quality[twin]
        else:
            twins = [scans[name], *(scans[other] for other in others if _one_acquisition(scans, name, other))]
            rigid, quality[name] = _register_any(twins, name, pyramid, to_reference, engine, device)
            transforms[name] = rigid @ to_reference
    return Alignment(reference, transforms, quality, _is_stripped(pyramid, to_reference))


def _reference_among(order: list[str], scans: dict[str, Scan]) -> str:
    """The most preferred sequence that is no slab beside the others. A slab says little about a head's size."""
    if len(order) == 1 or _depth(scans[order[0]]) >= _WHOLE_HEAD_MM:
        return order[0]
    depths = {name: _depth(scans[name]) for name in order}
    enough = min(_WHOLE_HEAD_MM, _SLAB_SHARE * max(depths.values()))
    return next(name for name in order if depths[name] >= enough)


def _depth(scan: Scan) -> float:
    """How far its data reach along the axis where that is least."""
    rows = np.asarray(scan.covered.any(2))
    filled = (scan.covered.any((0, 1)), rows.any(0), rows.any(1))
    return float((np.array([axis.sum() for axis in filled]) * scan.grid.spacing).min())


def _one_acquisition(scans: dict[str, Scan], first: str, second: str) -> bool:
    a, b = scans[first].grid, scans[second].grid
    twins = first != second and is_diffusion(first) and is_diffusion(second)
    return twins and a.size == b.size and np.allclose(a.to_world, b.to_world, atol=1e-2)


def _register_any(
    twins: list[Scan], sequence: str, reference: Pyramid, to_reference: np.ndarray, engine: str, device: torch.device
) -> tuple[np.ndarray, Quality]:
    """The best match among the images of one acquisition. A coil's profile can mislead a b0, but no ADC."""
    results = []
    for scan in twins:
        problem = Problem.to_reference(Pyramid(scan, device), reference, to_reference)
        results.append(_register(problem, sequence, engine, None))
        if results[-1][1].passed and results[-1][1].sharpness >= sharpness_limits(problem)[1]:
            break
    return max(results, key=lambda result: result[1].rank)


def _register(problem: Problem, sequence: str, engine: str, start: np.ndarray | None) -> tuple[np.ndarray, Quality]:
    def by_engine(torch_result: np.ndarray, ants_start: np.ndarray | None) -> tuple[np.ndarray, Quality]:
        """ANTs takes from the torch engine's result whether the scan is stripped and, on a retry, where to start."""
        if engine != "ants":
            return torch_result, check(problem, torch_result)
        stripped = not problem.rigid and _is_stripped(problem.moving, torch_result)
        found = ants_engine.solve(problem, sequence, stripped, ants_start)
        if found is None:
            return torch_result, Quality(False, 0.0, 0.0, 0.0, "ANTs found no transform")
        return found, check(problem, found)

    first_try = torch_engine.solve(problem, start)
    result = _, quality = by_engine(first_try, start)
    if quality.passed and quality.sharpness >= sharpness_limits(problem)[1]:
        return result
    retry = torch_engine.search_widely(problem, first_try, start)
    return max(result, by_engine(retry, retry), key=lambda candidate: candidate[1].rank)


def _is_stripped(pyramid: Pyramid, transform: np.ndarray) -> bool:
    """Whether padding lies where the scalp would be."""
    scan, level = pyramid.scan, pyramid.levels[RESOLUTIONS_MM[0]]
    points = transformed(transform, scalp_points())
    points = points[level.sees(transformed(level.grid.to_unit, points))]
    covered = sample(torch.from_numpy(scan.covered)[None].float(), transformed(scan.grid.to_unit, points))
    return bool(covered.mean() < _LEAST_SCALP_COVERAGE)
