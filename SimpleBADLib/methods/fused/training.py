"""Learns a site's norms for the fused method, and scores each training study as if it were new."""

import numpy as np
import torch

from ...core.model_card import ScoreDistribution, sequence_set_key
from ...core.notices import WARNING, Notice
from ...core.options import MIN_TRAINING_STUDIES, require_enough
from ...core.progress import Stage, tracked
from ..calibration import LEVELS, calibrated_sets, distribution_of, folds_of
from ..training import Training
from .examination import Examination, Scoring, fused_map
from .settings import DEFAULTS
from .site import SiteNorms, SiteSums
from .stored import examination_from
from .volumes import VOXEL_MM, blur, sample_of

_FOLDS = 5
_STUDIES_FOR_SUBSETS = 24
# Shares of a blurred lesion. The first keeps about 6 mm around it out of the norms. The second keeps what its
# broad support reaches out of the calibration.
_NEAR_LESION, _WITHIN_REACH = (3.0, 0.02), (8.0, 0.005)
_OUTLYING = 5.0  # robust SD of the logarithm of the studies' scores
_LEAST_SPREAD = 0.08
_MAD_TO_SD = 1.4826
_SAMPLE_VOXELS = 30000


def _clear_of(lesion: torch.Tensor, sigma_mm: float, share: float) -> torch.Tensor:
    return ~lesion & (blur(lesion.float(), sigma_mm) < share) if lesion.any() else ~lesion


class SiteTraining:
    """One study is in memory at a time."""

    def __init__(self, training: Training, method: str) -> None:
        self._training, self._method, self._sequences = training, method, training.files.card.sequences
        self._studies = [study for study in training.cohort.studies if method in study.prepared]
        require_enough(len(self._studies), "the cohort", "studies that the fused method can examine")
        examined = self._read(0)[0].deviations.examined
        self._sums = SiteSums(len(self._sequences), examined.shape, examined.device)
        for index in tracked(range(len(self._studies)), "Learning the fused method", training.listener):
            self._add(index, 1, self._sums)

    def norms(self) -> SiteNorms:
        return self._sums.norms(DEFAULTS)

    def cross_validate(self) -> dict[str, ScoreDistribution]:
        """Also lists, in the log, the studies that pass for healthy and do not look it."""
        count = len(self._studies)
        stage = Stage(self._training.listener, "Calibrating the fused method", count)
        with_subsets = set(np.linspace(0, count - 1, _STUDIES_FOR_SUBSETS).round().astype(int).tolist())
        summaries: dict[str, list[np.ndarray]] = {}
        scores = {}
        for fold in folds_of([study.subject for study in self._studies], _FOLDS):
            rest = self._sums.copy()
            for index in fold:
                self._add(index, -1, rest)
            norms = rest.norms(DEFAULTS)
            for index in fold:
                by_set = _held_out(*self._read(index), norms, self._sequences, index in with_subsets)
                for key, summary in by_set.items():
                    summaries.setdefault(key, []).append(summary)
                if by_set:
                    scores[index] = float(next(iter(by_set.values()))[-1])
                stage.advance()
        self._point_out_outliers(scores)
        enough = min(MIN_TRAINING_STUDIES, max(map(len, summaries.values()), default=0))
        return {key: distribution_of(rows) for key, rows in summaries.items() if len(rows) >= enough}

    def _read(self, index: int) -> tuple[Examination, torch.Tensor]:
        """A study's examination, and its lesion (z, y, x) at 2 mm."""
        study, device = self._studies[index], self._training.files.device
        tensors = study.tensors(self._method)
        return examination_from(tensors, study.sequences, device), tensors["lesion"].to(device)

    def _add(self, index: int, weight: float, sums: SiteSums) -> None:
        study, lesion = self._read(index)
        channels = [self._sequences.index(name) for name in study.sequences]
        sums.add(study.deviations, channels, _clear_of(lesion, *_NEAR_LESION), weight)

    def _point_out_outliers(self, scores: dict[int, float]) -> None:
        logarithms = np.log(list(scores.values()))
        spread = max(_MAD_TO_SD * np.median(np.abs(logarithms - np.median(logarithms))), _LEAST_SPREAD)
        limit = np.exp(np.median(logarithms) + _OUTLYING * spread)
        for index, score in scores.items():
            if score > limit:
                study = self._studies[index]
                self._training.log.to_review[study.id] = round(score, 1)
                text = (
                    f"It looks abnormal{' outside its mask' if study.masked else ''}, with a fused score of "
                    f"{score:.1f}. Review it, and if there is a lesion, mask it or leave the study out."
                )
                self._training.warn(Notice("abnormal_training_study", WARNING, text, study=study.id))


def _held_out(
    study: Examination, lesion: torch.Tensor, norms: SiteNorms, sequences: list[str], with_subsets: bool
) -> dict[str, np.ndarray]:
    """By set of sequences, the study's own first: the map's quantiles, followed by its strongest value."""
    counted = study.deviations.examined & _clear_of(lesion, *_WITHIN_REACH)
    if not counted.any():
        return {}
    scoring = Scoring(study, norms, [sequences.index(name) for name in study.sequences])
    sample = sample_of(counted, _SAMPLE_VOXELS)
    sets = [tuple(sequences[channel] for channel in channels) for channels in calibrated_sets(len(sequences))]
    summaries = {}
    for names in dict.fromkeys([tuple(study.sequences), *(sets if with_subsets else [])]):
        if set(names) <= set(study.sequences):
            evidence = scoring.evidence([study.sequences.index(name) for name in names])
            scores = fused_map(evidence, counted, int(VOXEL_MM)).where(counted, 0)
            quantiles = np.quantile(scores.flatten()[sample].cpu().numpy(), LEVELS)
            summaries[sequence_set_key(names)] = np.append(quantiles, float(scores.max()))
    return summaries
