"""Score distributions of training studies that were held out, and the display scales that follow from them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from ..core.model_card import ScoreDistribution, sequence_set_key
from ..core.study_record import DisplayScale

LEVELS = [0.5, 0.9, 0.95, 0.99, 0.995, 0.999, 0.9999]
_THRESHOLD_LEVEL = 0.999
_SATURATION = 3.0  # times the threshold
_LEAST_EXAMINED = 0.1


def calibrated_sets(sequences: int) -> list[tuple[int, ...]]:
    """The full set of channels, each set lacking one, and each single channel."""
    full = tuple(range(sequences))
    sets = [full, *(full[:index] + full[index + 1 :] for index in full), *((index,) for index in full)]
    return [channels for channels in dict.fromkeys(sets) if channels]


def summarise(scores: torch.Tensor) -> np.ndarray | None:
    """One study's quantiles at `LEVELS`, followed by its mean. None if too little of it was examined."""
    examined = scores[scores.isfinite()].cpu().numpy()
    enough = len(examined) >= _LEAST_EXAMINED * len(scores)
    return np.append(np.quantile(examined, LEVELS), examined.mean()) if enough else None


def distribution_of(summaries: Sequence[np.ndarray]) -> ScoreDistribution:
    table = np.array(summaries, dtype=float)
    return ScoreDistribution(LEVELS, np.median(table[:, :-1], axis=0).tolist(), sorted(table[:, -1].tolist()))


def folds_of(subjects: Sequence[str], folds: int, most_subjects: int | None = None) -> list[list[int]]:
    """The studies' indices, dealt into folds. A subject's sessions stay together."""
    names = list(dict.fromkeys(subjects))
    chosen = np.linspace(0, len(names) - 1, min(len(names), most_subjects or len(names))).round().astype(int)
    fold_of = {names[index]: position % folds for position, index in enumerate(chosen)}
    dealt = [[index for index, name in enumerate(subjects) if fold_of.get(name) == fold] for fold in range(folds)]
    return [fold for fold in dealt if fold]


def voxel_threshold(held_out: ScoreDistribution) -> float:
    """What one voxel in a thousand exceeds."""
    return float(np.interp(_THRESHOLD_LEVEL, held_out.levels, held_out.voxel_quantiles))


def scale_at(threshold: float, calibrated: bool) -> DisplayScale:
    return DisplayScale(threshold, _SATURATION * threshold, calibrated)


def scale_from(
    calibration: Mapping[str, ScoreDistribution],
    sequences: Sequence[str],
    threshold_of: Callable[[ScoreDistribution], float],
) -> DisplayScale:
    """A set of sequences that was not calibrated takes its threshold from sets of a similar size."""
    if held_out := calibration.get(sequence_set_key(sequences)):
        return scale_at(threshold_of(held_out), calibrated=True)
    sizes = np.array([key.count("+") + 1 for key in calibration])
    thresholds = np.array([threshold_of(held_out) for held_out in calibration.values()])
    means = [thresholds[sizes == size].mean() for size in np.unique(sizes)]
    return scale_at(float(np.interp(len(sequences), np.unique(sizes), means)), calibrated=False)
