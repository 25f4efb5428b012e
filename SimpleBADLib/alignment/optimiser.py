"""Climbs the mutual information from one starting transform."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..io.grids import affine
from .information import Level, Objective, Samples

_RADIUS_MM = 50.0  # parameters are scaled so that each unit moves a typical point by about 1 mm
_MAX_STEPS = 40
_MIN_POINTS = 128
_ROUGH_MM = 4


def about(centre: np.ndarray, linear: np.ndarray, shift: np.ndarray | float = 0.0) -> np.ndarray:
    return affine(linear, centre - linear @ centre + shift)


class _Motion:
    """Small changes of a transform on its fixed side: 3 shifts, and 3 rotations or 9 matrix entries."""

    def __init__(self, centre: np.ndarray, rigid: bool) -> None:
        self._centre, self._rigid = centre, rigid

    def moved(self, transform: np.ndarray, step: np.ndarray) -> np.ndarray:
        change = step[3:] / _RADIUS_MM
        linear = Rotation.from_rotvec(change).as_matrix() if self._rigid else np.eye(3) + change.reshape(3, 3)
        return transform @ about(self._centre, linear, step[:3])

    def gradient(self, transform: np.ndarray, by_matrix: np.ndarray) -> np.ndarray:
        local = transform[:3, :3].T @ by_matrix
        linear = (local[:, :3] - np.outer(local[:, 3], self._centre)) / _RADIUS_MM
        turns = (linear - linear.T)[[2, 0, 1], [1, 2, 0]]
        return np.concatenate([local[:, 3], turns if self._rigid else linear.ravel()])


def climb(
    samples: Samples, level: Level, start: np.ndarray, rigid: bool, reach_mm: float, tolerance_mm: float
) -> np.ndarray:
    """BFGS whose steps are at most `reach_mm` long, so that it stays on the hill that it starts on."""
    objective = Objective(samples, level, start, rough=reach_mm > _ROUGH_MM)
    if len(objective.samples) < _MIN_POINTS:
        return start
    motion = _Motion(objective.samples.points.mean(0).double().cpu().numpy(), rigid)

    def evaluate(transform: np.ndarray) -> tuple[float, np.ndarray]:
        information, by_matrix = objective(transform)
        return information, motion.gradient(transform, by_matrix)

    transform, (information, gradient) = start, evaluate(start)
    identity = np.eye(len(gradient))
    inverse_curvature, reach = None, reach_mm / 2
    for _ in range(_MAX_STEPS):
        step = gradient * 1e9 if inverse_curvature is None else inverse_curvature @ gradient
        length = float(np.linalg.norm(step))
        if min(length, reach) < tolerance_mm:
            break
        step *= min(1, reach / length)
        candidate = motion.moved(transform, step)
        new_information, new_gradient = evaluate(candidate)
        change = gradient - new_gradient
        if (bend := step @ change) > 0:
            if inverse_curvature is None:
                inverse_curvature = identity * (step @ step) / bend
            projector = identity - np.outer(step, change) / bend
            inverse_curvature = projector @ inverse_curvature @ projector.T + np.outer(step, step) / bend
        if new_information > information:
            transform, information, gradient = candidate, new_information, new_gradient
            reach = min(2 * reach, reach_mm)
        else:
            reach = min(length, reach) / 2
    return transform
