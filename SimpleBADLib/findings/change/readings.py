"""One lesion's volume in both exams, read at one level, and how far the two may differ by chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.sequences import kind_of
from .differences import Difference
from .lattice import lattice_of

THEN, NOW = 0, 1
_COVERED = 0.6  # of a lesion, for it to be compared
_TYPICAL = 0.8  # the quantile of a lesion's signal that stands for it
_EDGE = (0.25, 0.75)  # between these shares of that signal, a voxel is partly lesion
_FAINTEST = 0.05  # of the brain's signal
_OWN_SEQUENCE = 2.0  # the one that a lesion was found on counts this many times
_LEAST_CONTRAST_RATIO = 0.7  # between two scanners
_TINY = 1e-6


@dataclass(frozen=True, eq=False)
class Signal:
    """A `Difference` on the CPU, with flat volumes."""

    sequence: str
    covered: np.ndarray
    departures: np.ndarray  # (2, voxels)
    error: np.ndarray
    expansion: np.ndarray
    alike_voxels: float  # how many neighbours share one error

    @classmethod
    def of(cls, difference: Difference) -> "Signal":
        pair, grid = difference.pair, lattice_of(difference.error)
        volumes = difference.covered, difference.departures, difference.error, pair.distortion.expansion(grid.shape)
        covered, departures, error, expansion = (volume.flatten(-3).cpu().numpy() for volume in volumes)
        widths = np.maximum(np.sqrt(4 * np.pi * (pair.blur_mm**2 + 0.5)) / grid.spacing, 1)
        return cls(difference.sequence, covered, departures, error, expansion, float(widths.prod()))

    def covers(self, voxels: np.ndarray) -> bool:
        return bool(len(voxels) and self.covered[voxels].mean() >= _COVERED)

    def error_of_sum(self, weights: np.ndarray, voxels: np.ndarray) -> float:
        """The SD of a weighted sum of the difference."""
        count = weights.sum() ** 2 / max(np.square(weights).sum(), _TINY)
        alike = max(1, count * self.alike_voxels / (count + self.alike_voxels))
        return max(float(np.sqrt(np.square(weights * self.error[voxels]).sum() * alike)), _TINY)


@dataclass(frozen=True, eq=False)
class Reading:
    sequence: str
    voxels: np.ndarray  # (n,), flat
    shares: np.ndarray  # (2, n): how much of each voxel is lesion, then and now
    growth: float  # its volume now over its volume then
    volume_z: float  # that change in repeat errors
    signal_z: float  # the same for its summed signal
    remains: np.ndarray  # (2,): of the signal that the other exam's lesion has, the share that this exam has there
    contrast: float  # in repeat errors

    @property
    def changed(self) -> np.ndarray:
        return self.voxels[np.abs(self.shares[NOW] - self.shares[THEN]) > 0.4]


def clearest(signals: Sequence[Signal], voxels: np.ndarray, shown_on: str = "") -> tuple[Signal, int] | None:
    """The sequence that shows a lesion best, and whether bright (1) or dark (-1). None if both exams have none."""
    choices = []
    for signal in signals:
        if signal.covers(voxels):
            means = signal.departures[:, voxels[signal.covered[voxels]]].mean(1)
            weights = np.sqrt(kind_of(signal.sequence).weights) * (_OWN_SEQUENCE if signal.sequence == shown_on else 1)
            choices += [(weights[0] * means.max(), signal, 1), (-weights[1] * means.min(), signal, -1)]
    return max(choices, key=lambda choice: choice[0])[1:] if choices else None


def read(signal: Signal, sign: int, core: np.ndarray, margin: np.ndarray) -> Reading:
    """`core` and `margin` are the flat indices of the outlines and of their surroundings."""
    core, margin = (voxels[signal.covered[voxels]] for voxels in (core, margin))
    voxels = np.concatenate([core, margin])
    excess, in_core = sign * signal.departures[:, voxels], np.arange(len(voxels)) < len(core)
    sizes = np.stack([signal.expansion[voxels], np.ones(len(voxels))])

    def shares_at(level: float | np.ndarray) -> np.ndarray:
        """Beyond the outlines, what both exams have is cortex or another lesion."""
        shares = np.interp(excess / level, _EDGE, (0, 1))
        return shares - shares.min(0) * ~in_core

    level = max(float(np.quantile(excess[:, in_core], _TYPICAL, axis=1).max()), _FAINTEST)
    shares = shares_at(level)
    # A scanner with more contrast would enlarge every lesion at one level, so each exam's own level must agree.
    own_levels = level * _relative_contrast(excess[:, in_core])[:, None]
    (then, now), (own_then, own_now) = ((each * sizes).sum(1) + _TINY for each in (shares, shares_at(own_levels)))
    at_edge = ((shares.max(0) > 0) & (shares.min(0) < 1)) / (level * (_EDGE[1] - _EDGE[0]))
    inner = shares * in_core
    return Reading(
        signal.sequence,
        voxels,
        shares,
        growth=float(np.median([1, now / then, own_now / own_then])),
        volume_z=float(now - then) / signal.error_of_sum(at_edge, voxels),
        signal_z=float(shares.max(0) @ (excess[NOW] - excess[THEN])) / signal.error_of_sum(shares.max(0), voxels),
        remains=((inner[::-1] * excess).sum(1) + _TINY) / ((inner * excess).sum(1)[::-1] + _TINY),
        contrast=level / float(np.median(signal.error[core])),
    )


def _relative_contrast(excess: np.ndarray) -> np.ndarray:
    """(2,): each exam's signal in the quarter of a lesion that both show best, as a share of the greater."""
    peaks = np.median(excess[:, excess.min(0).argsort()[-excess.shape[1] // 4 :]], axis=1)
    return np.maximum(peaks / max(peaks.max(), _TINY), _LEAST_CONTRAST_RATIO)
