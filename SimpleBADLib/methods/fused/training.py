"""Learns a site's norms for the fused method, and scores each training study as if it were new."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...core.model_card import ScoreDistribution, sequence_set_key
from ...core.options import MIN_TRAINING_STUDIES
from ...core.progress import Listener, Stage
from ..calibration import LEVELS, calibrated_sets, distribution_of, folds_of
from .examination import Examination, Scoring
from .settings import DEFAULTS
from .site import SiteNorms, SiteSums
from .volumes import blur, sample_of

_FOLDS = 5
_STUDIES_FOR_SUBSETS = 24
# Shares of a blurred lesion. The first keeps about 6 mm around it out of the norms. The second keeps what its
# broad support reaches out of the calibration.
_NEAR_LESION, _WITHIN_REACH = (3.0, 0.02), (8.0, 0.005)
_OUTLYING = 5.0  # robust SD of the logarithm of the studies' scores

# A study's examination and its lesion (z, y, x) at 2 mm, by its index.
Reader = Callable[[int], tuple[Examination, torch.Tensor]]


@dataclass(frozen=True, eq=False)
class FusedFit:
    norms: SiteNorms
    calibration: dict[str, ScoreDistribution]
    scores: dict[int, float]  # of each study, out of sample

    def outliers(self) -> list[int]:
        logarithms = np.log(list(self.scores.values()))
        spread = max(1.4826 * np.median(np.abs(logarithms - np.median(logarithms))), 0.08)
        limit = np.exp(np.median(logarithms) + _OUTLYING * spread)
        return [index for index, score in self.scores.items() if score > limit]


def _clear_of(lesion: torch.Tensor, sigma_mm: float, share: float) -> torch.Tensor:
    return ~lesion & (blur(lesion.float(), sigma_mm) < share) if lesion.any() else ~lesion


def fit_fused(read: Reader, subjects: Sequence[str], sequences: list[str], listener: Listener) -> FusedFit:
    """One study is in memory at a time."""
    first = read(0)[0].deviations.examined
    sums = SiteSums(len(sequences), first.shape, first.device)
    stage = Stage(listener, "Learning the fused method", 2 * len(subjects))

    def add(index: int, weight: float, to: SiteSums) -> None:
        study, lesion = read(index)
        channels = [sequences.index(name) for name in study.sequences]
        to.add(study.deviations, channels, _clear_of(lesion, *_NEAR_LESION), weight)

    for index in range(len(subjects)):
        add(index, 1, sums)
        stage.advance()
    with_subsets = set(np.linspace(0, len(subjects) - 1, _STUDIES_FOR_SUBSETS).round().astype(int).tolist())
    summaries: dict[str, list[np.ndarray]] = {}
    scores = {}
    for fold in folds_of(subjects, _FOLDS):
        rest = sums.copy()
        for index in fold:
            add(index, -1, rest)
        norms = rest.norms(DEFAULTS)
        for index in fold:
            by_set = _held_out(*read(index), norms, sequences, index in with_subsets)
            for key, summary in by_set.items():
                summaries.setdefault(key, []).append(summary)
            if by_set:
                scores[index] = float(next(iter(by_set.values()))[-1])
            stage.advance()
    enough = min(MIN_TRAINING_STUDIES, max(map(len, summaries.values()), default=0))
    calibration = {key: distribution_of(rows) for key, rows in summaries.items() if len(rows) >= enough}
    return FusedFit(sums.norms(DEFAULTS), calibration, scores)


def _held_out(
    study: Examination, lesion: torch.Tensor, norms: SiteNorms, sequences: list[str], with_subsets: bool
) -> dict[str, np.ndarray]:
    """By set of sequences, the study's own first: the map's quantiles, followed by its strongest value."""
    counted = study.deviations.examined & _clear_of(lesion, *_WITHIN_REACH)
    if not counted.any():
        return {}
    scoring = Scoring(study, norms, [sequences.index(name) for name in study.sequences])
    sample = sample_of(counted, 30000)
    sets = [tuple(sequences[channel] for channel in channels) for channels in calibrated_sets(len(sequences))]
    summaries = {}
    for names in dict.fromkeys([tuple(study.sequences), *(sets if with_subsets else [])]):
        if set(names) <= set(study.sequences):
            scores = scoring.map(2, [study.sequences.index(name) for name in names]).where(counted, 0)
            quantiles = np.quantile(scores.flatten()[sample].cpu().numpy(), LEVELS)
            summaries[sequence_set_key(names)] = np.append(quantiles, float(scores.max()))
    return summaries
