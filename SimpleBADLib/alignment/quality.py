"""Whether a registration can be trusted, whichever engine made it."""

import numpy as np

from ..core.study_record import Quality
from .information import Level, Samples, information_of
from .problem import Problem
from .pyramid import RESOLUTIONS_MM
from .resampling import BATCHES, transformed
from .samples import template_at

MIN_COVERAGE = 0.25
WEAK_SHARPNESS = 0.3  # wrong matches have reached this, so a pass below it is pointed out
_MIN_INFORMATION = 0.07  # chance alone gives about half of it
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
    mass only takes points away from it.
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
    elif sharpness < (limit := sharpness_limits(problem)[0]):
        problem_text = f"its anatomy does not match (sharpness {sharpness:.2f}, and {limit:.2f} is needed)"
    return Quality(not problem_text, round(information, 4), round(sharpness, 4), round(coverage, 4), problem_text)


def _sharpness(samples: Samples, level: Level, transforms: np.ndarray) -> tuple[float, float]:
    """The information at the first transform, and the share of it that the others lose."""
    if len(samples) < _FEWEST_POINTS:
        return 0.0, 0.0
    information, _ = information_of(samples[: len(samples) // BATCHES * BATCHES], level, transforms)
    return float(information[0]), float(1 - information[1:].mean() / max(information[0], 1e-6))
