"""Aligns a study: its reference to the template, and the other sequences to the reference."""

from dataclasses import dataclass, field

import numpy as np
import torch

from ..core.sequences import by_preference_as_reference, is_diffusion
from ..core.study_record import Quality
from ..io.scans import Scan
from ..runtime.threads import side_by_side
from . import ants_engine, torch_engine
from .identity import Identity, anatomy_agreement, identity_of
from .problem import Problem
from .pyramid import Pyramid
from .quality import check, is_sure, needs_second_opinion
from .samples import displacement_mm, is_stripped

_WHOLE_HEAD_MM = 100
_SLAB_SHARE = 0.8  # of the deepest sequence
_LEAST_EDGES, _SAME_MATCH_MM = 0.3, 2.5

Match = tuple[np.ndarray, Quality]


@dataclass(frozen=True)
class Alignment:
    reference: str
    transforms: dict[str, np.ndarray]  # from template points to the sequence's; failed ones are there to be shown
    quality: dict[str, Quality]
    stripped: bool
    identities: dict[str, Identity] = field(default_factory=dict)  # whether each shows the reference's person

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
    pyramid = Pyramid(scans[reference], device)
    to_reference, reference_quality = _register(Problem.to_template(pyramid), reference, engine, start)
    transforms, quality, identities = {reference: to_reference}, {reference: reference_quality}, {}
    acquisitions = {reference: [reference]}  # the images that share a transform, under the first of them
    for name in order if reference_quality.passed else []:
        if name != reference:
            first = next((other for other in acquisitions if _one_acquisition(scans, other, name)), name)
            acquisitions.setdefault(first, []).append(name)

    def register_other(name: str) -> None:
        twins = [scans[twin] for twin in acquisitions[name]]
        moving, (rigid, quality[name]) = _register_any(twins, name, pyramid, to_reference, engine, device)
        transforms[name] = rigid @ to_reference
        # What fits the template but not the reference may be another person's head, and not merely a bad scan.
        if quality[name].passed or _fits_the_template_there(moving, pyramid, to_reference):
            identities[name] = identity_of(reference, pyramid, to_reference, name, moving, transforms[name])

    side_by_side(register_other, list(acquisitions)[1:], in_turn=engine == "ants" or device.type != "cpu")
    first_of = {name: first for first, names in acquisitions.items() for name in names}
    return Alignment(
        reference,
        {name: transforms[first] for name, first in first_of.items()},
        {name: quality[first] for name, first in first_of.items()},
        is_stripped(pyramid, to_reference),
        {name: identities[name] for name in acquisitions if name in identities},
    )


def _fits_the_template_there(scan: Pyramid, reference: Pyramid, to_reference: np.ndarray) -> bool:
    """Where the reference lies too. Two slabs that miss each other say nothing of whose they are."""
    to_scan, quality = _register(Problem.to_template(scan), "", "torch", None)
    return quality.passed and not np.isnan(anatomy_agreement(reference, to_reference, scan, to_scan))


def register_beside(
    scan: Scan, scans: dict[str, Scan], alignment: Alignment, device: torch.device
) -> np.ndarray | None:
    """The transform from the template for one more scan of a registered study, or None if it cannot be aligned."""
    reference, to_reference = Pyramid(scans[alignment.reference], device), alignment.transforms[alignment.reference]
    rigid, quality = _register(Problem.to_reference(Pyramid(scan, device), reference, to_reference), "", "torch", None)
    return rigid @ to_reference if quality.passed else None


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
) -> tuple[Pyramid, Match]:
    """The best match among the images of one acquisition. A coil's profile can mislead a b0, but no ADC."""
    results = []
    for scan in twins:
        problem = Problem.to_reference(Pyramid(scan, device), reference, to_reference)
        _, quality = match = _register(problem, sequence, engine, None)
        results.append((problem.moving, match))
        if is_sure(problem, quality):
            break
    return max(results, key=lambda result: result[1][1].rank)


def _register(problem: Problem, sequence: str, engine: str, start: np.ndarray | None) -> Match:
    def by_engine(torch_result: np.ndarray, ants_start: np.ndarray | None) -> Match:
        """ANTs takes from the torch engine's result whether the scan is stripped and, on a retry, where to start."""
        if engine != "ants":
            return torch_result, check(problem, torch_result)
        stripped = not problem.rigid and is_stripped(problem.moving, torch_result)
        found = ants_engine.solve(problem, sequence, stripped, ants_start)
        if found is None:
            return torch_result, Quality(False, 0.0, 0.0, 0.0, "ANTs found no transform")
        return found, check(problem, found)

    first_try = torch_engine.solve(problem, start)
    result = _, quality = by_engine(first_try, start)
    if not is_sure(problem, quality):
        retry = torch_engine.search_widely(problem, first_try, start)
        result = max(result, by_engine(retry, retry), key=lambda candidate: candidate[1].rank)
    if needs_second_opinion(problem, *result):
        for stripped in [is_stripped(problem.moving, result[0])] if result[1].passed else [False, True]:
            retry = torch_engine.search_by_edges(problem, stripped, result[0], start)
            if _improves(problem, stripped, candidate := by_engine(retry, retry), result):
                result = candidate
    return result


def _improves(problem: Problem, stripped: bool, new: Match, old: Match) -> bool:
    """The two measures differ slightly even where both are right. Models were trained by mutual information."""
    if not (new[1].passed and old[1].passed):
        return new[1].passed
    new_edges, old_edges = (problem.edges.correlation(stripped, transform) for transform, _ in (new, old))
    return new_edges > max(old_edges, _LEAST_EDGES) and displacement_mm(new[0], old[0]) > _SAME_MATCH_MM
