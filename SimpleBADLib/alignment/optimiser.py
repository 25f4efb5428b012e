"""Maximises the similarity of two images from one starting transform."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..io.grids import affine
from .information import Objective

_RADIUS_MM = 50.0  # parameters are scaled so that each unit moves a typical point by about 1 mm
_MAX_STEPS = 40
_MIN_POINTS = 128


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

    def gradient(self, transform: np.ndarray, matrix_gradient: np.ndarray) -> np.ndarray:
        local = transform[:3, :3].T @ matrix_gradient
        linear = (local[:, :3] - np.outer(local[:, 3], self._centre)) / _RADIUS_MM
        rotation = (linear - linear.T)[[2, 0, 1], [1, 2, 0]]  # the skew-symmetric part, as a vector
        return np.concatenate([local[:, 3], rotation if self._rigid else linear.ravel()])


def climb(
    objectives: list[Objective], start: np.ndarray, rigid: bool, reach_mm: float, tolerance_mm: float
) -> np.ndarray:
    """BFGS on their sum, with a trust radius of at most `reach_mm`, so that it stays near the local maximum."""
    if min(len(objective.samples) for objective in objectives) < _MIN_POINTS:
        return start
    motion = _Motion(objectives[0].samples.points.mean(0).double().cpu().numpy(), rigid)

    def evaluate(transform: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = zip(*(objective(transform) for objective in objectives), strict=True)
        return sum(values), motion.gradient(transform, np.sum(gradients, 0))

    transform, (similarity, gradient) = start, evaluate(start)
    identity = np.eye(len(gradient))
    inverse_hessian, radius = None, reach_mm / 2
    for _ in range(_MAX_STEPS):
        step = gradient * 1e9 if inverse_hessian is None else inverse_hessian @ gradient  # at first, a full radius
        length = float(np.linalg.norm(step))
        if min(length, radius) < tolerance_mm:
            break
        step *= min(1, radius / length)
        candidate = motion.moved(transform, step)
        new_similarity, new_gradient = evaluate(candidate)
        change = gradient - new_gradient
        if (curvature := step @ change) > 0:
            if inverse_hessian is None:
                inverse_hessian = identity * (step @ step) / curvature
            projector = identity - np.outer(step, change) / curvature
            inverse_hessian = projector @ inverse_hessian @ projector.T + np.outer(step, step) / curvature
        if new_similarity > similarity:
            transform, similarity, gradient = candidate, new_similarity, new_gradient
            radius = min(2 * radius, reach_mm)
        else:
            radius = min(length, radius) / 2
    return transform
