"""The default engine: rank many coarse starts, refine the best few, and finish the winner."""

from collections.abc import Sequence

import numpy as np

from .information import Objective, information_of
from .optimiser import about, climb
from .problem import Problem
from .pyramid import RESOLUTIONS_MM
from .quality import check, is_plausible
from .samples import brain_centre

_COARSE, _MIDDLE, _FINE = RESOLUTIONS_MM
_TOLERANCE_MM = {_COARSE: 0.3, _MIDDLE: 0.1, _FINE: 0.02}
_RANKING_POINTS = 1024
_STARTS, _WIDE_STARTS, _EDGE_STARTS = 3, 16, 3
_SCALP_TO_BRAIN = ((0.92, 0.92, 0.92), (0.85, 0.87, 0.87))  # scales along x, y and z


def solve(problem: Problem, start: np.ndarray | None = None) -> np.ndarray:
    candidates = _best_starts(problem, problem.starts(any_pose=False), _STARTS) if start is None else [start]
    best = _ranked(problem, [_climb(problem, _COARSE, candidate) for candidate in candidates])[0]
    return refine(problem, best)


def refine(problem: Problem, close: np.ndarray) -> np.ndarray:
    return _climb(problem, _FINE, _climb(problem, _MIDDLE, close))


def search_widely(problem: Problem, doubtful: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """The retry. It finishes several kinds of candidate, and the quality check chooses among them."""
    starts = problem.starts(any_pose=True) if start is None else problem.starts_around(start)
    posed = [_climb(problem, _COARSE, guess, rigid=True) for guess in _best_starts(problem, starts, _WIDE_STARTS)]
    climbed = _ranked(problem, [_climb(problem, _COARSE, candidate) for candidate in posed])
    finalists = [_climb(problem, _MIDDLE, candidate) for candidate in climbed[:2]]
    if not problem.rigid:
        # With little contrast inside and bright marrow, coarse levels take the scalp for the brain's surface.
        # Then the answer lies just within, and only the finest level can see the skull.
        finalists += [
            guess @ about(brain_centre(), np.diag(shrink))
            for guess in (doubtful, finalists[0])
            for shrink in _SCALP_TO_BRAIN
        ]
        finalists += [_climb(problem, _MIDDLE, guess, rigid=True) for guess in _ranked(problem, posed)[:2]]
    finished = [_climb(problem, _FINE, candidate) for candidate in finalists]
    return max(finished, key=lambda transform: check(problem, transform).rank)


def search_by_edges(problem: Problem, stripped: bool, doubtful: np.ndarray, start: np.ndarray | None) -> np.ndarray:
    """The second retry of a match to the template. The mutual information joins in only at the end."""

    def climbed(resolution: int, guess: np.ndarray, rigid: bool = False, also: Sequence[Objective] = ()) -> np.ndarray:
        objective = problem.edges.objective(resolution, stripped, guess, rough=resolution == _COARSE)
        return climb([objective, *also], guess, rigid, resolution, _TOLERANCE_MM[resolution])

    candidates = [doubtful]
    for starts in [problem.starts(False), problem.starts(True)] if start is None else [problem.starts_around(start)]:
        order = np.argsort(-problem.edges.merit(_COARSE, stripped, starts, _RANKING_POINTS), kind="stable")
        posed = [climbed(_COARSE, guess, rigid=True) for guess in starts[order[:_EDGE_STARTS]]]
        # The coarse level cannot tell a cut from the brain's edge, and stretches a short scan.
        candidates += [*(climbed(_COARSE, guess) for guess in posed), climbed(_MIDDLE, posed[0], rigid=True)]
    refined = [climbed(_MIDDLE, candidate) for candidate in candidates]
    best = max(refined, key=lambda transform: (is_plausible(transform), problem.edges.correlation(stripped, transform)))
    return climbed(_FINE, best, also=[Objective(problem.samples[_FINE], problem.moving.levels[_FINE], best)])


def _best_starts(problem: Problem, starts: np.ndarray, count: int) -> list[np.ndarray]:
    best = list(starts[np.argsort(-_merit(problem, _COARSE, starts, _RANKING_POINTS), kind="stable")[:count]])
    return [np.eye(4), *best[:-1]] if problem.rigid else best  # within a study, the headers are usually nearly right


def _ranked(problem: Problem, transforms: list[np.ndarray]) -> list[np.ndarray]:
    return [transforms[index] for index in np.argsort(-_merit(problem, _MIDDLE, np.stack(transforms)), kind="stable")]


def _climb(problem: Problem, resolution: int, start: np.ndarray, rigid: bool = False) -> np.ndarray:
    samples, level = problem.samples[resolution], problem.moving.levels[resolution]
    objective = Objective(samples, level, start, rough=resolution == _COARSE)
    return climb([objective], start, rigid or problem.rigid, resolution, _TOLERANCE_MM[resolution])


def _merit(problem: Problem, resolution: int, transforms: np.ndarray, points: int | None = None) -> np.ndarray:
    samples, level = problem.samples[resolution][:points], problem.moving.levels[resolution]
    information, in_view = information_of(samples, level, transforms)
    return information * in_view * [is_plausible(transform) for transform in transforms]
