"""Whether a registration can be trusted, whichever engine made it."""

import numpy as np

from ..core.study_record import Quality
from .information import Level, Samples, information_of
from .problem import Problem
from .pyramid import RESOLUTIONS_MM
from .resampling import BATCHES, transformed
from .samples import is_stripped, template_at

MIN_COVERAGE = 0.25
WEAK_SHARPNESS = 0.3  # wrong matches have reached this, so a pass below it is pointed out
# Edge correlations, by whether the scan is stripped: a brain's bare outline correlates well in any pose.
_DOUBTFUL_EDGES, _CONVINCING_EDGES = {False: 0.45, True: 0.65}, {False: 0.4, True: 0.65}
_LEAST_SHARPNESS = 0.05  # even with convincing edges
_MIN_INFORMATION = 0.07  # chance alone gives about half of it
_AMPLE_INFORMATION = 0.3  # no sharp match with this much has been wrong
_DISPLACEMENT_MM = 8
_POINTS, _FEWEST_POINTS = 12288, 256
_INTERIOR_MM = 6
_LEAST_SCALE, _GREATEST_SCALE, _GREATEST_ANISOTROPY = 0.5, 1.4, 1.7


def is_plausible(transform: np.ndarray) -> bool:
    """No mirror, and the size and proportions of a head."""
    longest, _, shortest = np.linalg.svd(transform[:3, :3], compute_uv=False)
    head_sized = shortest > _LEAST_SCALE and longest < min(_GREATEST_SCALE, _GREATEST_ANISOTROPY * shortest)
    return bool(np.linalg.det(transform) > 0 and head_sized)


def sharpness_limits(problem: Problem) -> tuple[float, float]:
    """The sharpness below which a result fails, and that below which it is worth a wider search."""
    return (0.26, 0.45) if problem.rigid else (0.2, 0.36)


def check(problem: Problem, transform: np.ndarray) -> Quality:
    """A true match loses much of its information when displaced, at the brain's outline and deep inside it.

    A wrong one can fit the outline, but not the inside. Being a ratio, the test holds for any contrast and noise, and a
    mass only takes points away from it. Where a mass leaves too few, the edges can still vouch for the match.
    """
    level, samples = problem.moving.levels[RESOLUTIONS_MM[-1]], problem.samples[RESOLUTIONS_MM[-1]][:_POINTS]
    depth = -template_at("brain_distance", transformed(np.linalg.inv(problem.from_template), samples.points.cpu()))
    depth = depth.to(samples.points.device)
    seen = level.observes(samples, transform)
    coverage = float(seen[depth > 0].float().mean())
    transforms = np.concatenate([transform[None], problem.displaced(transform, _DISPLACEMENT_MM)])
    information, overall = _sharpness(samples[seen], level, transforms)
    _, inside = _sharpness(samples[seen & (depth > _INTERIOR_MM)], level, transforms)
    sharpness = (overall + inside) / 2

    problem_text = ""
    if coverage < MIN_COVERAGE:
        problem_text = f"it covers {coverage:.0%} of the brain, and {MIN_COVERAGE:.0%} is needed"
    elif not is_plausible(transform):
        problem_text = "the best match does not have the size and shape of a head"
    elif information < _MIN_INFORMATION:
        problem_text = "it shows no anatomy that matches"
    elif sharpness < (limit := sharpness_limits(problem)[0]) and not _edges_vouch(problem, transform, sharpness):
        problem_text = f"its anatomy does not match (sharpness {sharpness:.2f}, and {limit:.2f} is needed)"
    return Quality(not problem_text, round(information, 4), round(sharpness, 4), round(coverage, 4), problem_text)


def _edges_vouch(problem: Problem, transform: np.ndarray, sharpness: float) -> bool:
    return not problem.rigid and sharpness >= _LEAST_SHARPNESS and _edges_reach(problem, transform, _CONVINCING_EDGES)


def is_sure(problem: Problem, quality: Quality) -> bool:
    return quality.passed and quality.sharpness >= sharpness_limits(problem)[1]


def needs_second_opinion(problem: Problem, transform: np.ndarray, quality: Quality) -> bool:
    """Whether a match to the template is worth a search by its edges."""
    if problem.rigid or (is_sure(problem, quality) and quality.information >= _AMPLE_INFORMATION):
        return False
    sharp = quality.sharpness >= sharpness_limits(problem)[0]
    return not (quality.passed and sharp and _edges_reach(problem, transform, _DOUBTFUL_EDGES))


def _edges_reach(problem: Problem, transform: np.ndarray, limits: dict[bool, float]) -> bool:
    stripped = is_stripped(problem.moving, transform)
    return problem.edges.correlation(stripped, transform) >= limits[stripped]


def _sharpness(samples: Samples, level: Level, transforms: np.ndarray) -> tuple[float, float]:
    """The information at the first transform, and the share of it that the others lose."""
    if len(samples) < _FEWEST_POINTS:
        return 0.0, 0.0
    information, _ = information_of(samples[: len(samples) // BATCHES * BATCHES], level, transforms)
    return float(information[0]), float(1 - information[1:].mean() / max(information[0], 1e-6))
