"""Score distributions of training studies that were held out, and the display scales that follow from them."""

from collections.abc import Collection, Sequence

import numpy as np
import torch

from ..core.model_card import ModelCard, ScoreDistribution, sequence_set_key
from ..core.options import FUSED
from ..core.progress import Listener, tracked
from ..core.study_record import DisplayScale
from .fitting import fit_statistics
from .fused.settings import usual_threshold
from .protocol import TensorCohort

LEVELS = [0.5, 0.9, 0.95, 0.99, 0.995, 0.999, 0.9999]
_THRESHOLD_LEVEL = 0.999
_SATURATION = 3.0  # times the threshold
_FOLDS = 10
_STUDIES_WITHOUT_FINDINGS = 0.8
_MAX_HELD_OUT = 60


def calibrated_sets(sequences: int) -> list[tuple[int, ...]]:
    """The full set of channels, each set lacking one, and each single channel."""
    full = tuple(range(sequences))
    sets = [full, *(full[:index] + full[index + 1 :] for index in full), *((index,) for index in full)]
    return [channels for channels in dict.fromkeys(sets) if channels]


def summarise(scores: torch.Tensor) -> np.ndarray | None:
    """One study's quantiles at `LEVELS`, followed by its mean. None if too little of it was examined."""
    examined = scores[scores.isfinite()].cpu().numpy()
    return np.append(np.quantile(examined, LEVELS), examined.mean()) if len(examined) >= 0.1 * len(scores) else None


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


def cross_validate(
    probes: torch.Tensor,
    subjects: Sequence[str],
    sequences: list[str],
    methods: Collection[str],
    orthogonal: bool,
    listener: Listener,
) -> dict[str, dict[str, ScoreDistribution]]:
    """Refits the whole of BM, CM and PM without each fold, on (studies, sequences, a sample of the voxels)."""
    if not methods:
        return {}
    studies = len(probes)
    summaries: dict[str, dict[str, list[np.ndarray]]] = {}
    for fold in tracked(folds_of(subjects, _FOLDS, _MAX_HELD_OUT), "Calibrating", listener):
        rest = TensorCohort(probes[[study for study in range(studies) if study not in fold]])
        _, fitted = fit_statistics(rest, methods, probes.device, orthogonal=orthogonal)
        for channels in calibrated_sets(len(sequences)):
            key = sequence_set_key(sequences[channel] for channel in channels)
            for name, method in fitted.items():
                for study in fold:
                    if (summary := summarise(method.score(probes[study, list(channels)], channels))) is not None:
                        summaries.setdefault(name, {}).setdefault(key, []).append(summary)
    return {name: {key: distribution_of(rows) for key, rows in sets.items()} for name, sets in summaries.items()}


def _threshold(method: str, held_out: ScoreDistribution) -> float:
    """For the fused map, what four in five held-out studies stay below. For the others, one voxel in a thousand."""
    if method == FUSED:
        return float(np.quantile(held_out.study_scores, _STUDIES_WITHOUT_FINDINGS))
    return float(np.interp(_THRESHOLD_LEVEL, held_out.levels, held_out.voxel_quantiles))


def healthy_rate(card: ModelCard | None, sequences: Sequence[str], strength: float) -> float | None:
    """The share of held-out studies with a finding as strong, if all of them were healthy."""
    held_out = card and card.calibration[FUSED].get(sequence_set_key(sequences))
    if not card or not held_out or card.cohort.masked_studies:
        return None
    return float(np.mean(np.array(held_out.study_scores) >= strength))


def display_scale(card: ModelCard | None, method: str, sequences: Sequence[str]) -> DisplayScale:
    if card is None:
        return DisplayScale(usual_threshold(sequences), _SATURATION * usual_threshold(sequences), False)
    thresholds = {key: _threshold(method, held_out) for key, held_out in card.calibration[method].items()}
    key = sequence_set_key(sequences)
    if key in thresholds:
        threshold = thresholds[key]
    else:
        sizes = np.array([other.count("+") + 1 for other in thresholds])
        values = np.array(list(thresholds.values()))
        means = [values[sizes == size].mean() for size in np.unique(sizes)]
        threshold = float(np.interp(len(sequences), np.unique(sizes), means))
    if method == FUSED and card.cohort.masked_studies:  # patients have other lesions than those in their masks
        threshold = min(threshold, usual_threshold(sequences))
    return DisplayScale(threshold, _SATURATION * threshold, key in thresholds)
