"""Methods that learn each voxel's statistics: BM, CM and PM. They share one pass over the cohort."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self, cast

import numpy as np
import torch

from ..core.method_kinds import method_class
from ..core.model_card import ScoreDistribution, Settings, sequence_set_key
from ..core.progress import Listener, Stage, ignore, tracked
from .atlas import Atlas, Deviations, deviations
from .calibration import calibrated_sets, distribution_of, folds_of, summarise
from .cohort import Cohort, TensorCohort
from .files import ModelFiles
from .protocol import Method, NormalisedStudy, ScoreMap

if TYPE_CHECKING:
    from .training import Training

_USUAL = Settings()
_FOLDS = 10
_MOST_HELD_OUT = 60
_PROGRESS_STEPS = 50


class StatisticalMethod(Method):
    atlas: Atlas

    @classmethod
    @abstractmethod
    def empty(cls, atlas: Atlas, studies: int, settings: Settings, files: ModelFiles | None) -> Self:
        """Ready to learn. Without `files`, it keeps everything in memory."""

    @abstractmethod
    def learn(self, block: Deviations) -> None: ...

    @abstractmethod
    def score_values(self, values: torch.Tensor, channels: Sequence[int]) -> torch.Tensor:
        """From normalised (len(channels), voxels) to (voxels,). NaN in, or too little knowledge, gives NaN."""

    @classmethod
    def fit(cls, training: "Training") -> Self:
        return cast(Self, training.statistics[1].pop(cls.name))  # popped, so that it is freed once it is saved

    def calibrate(self, training: "Training") -> dict[str, ScoreDistribution]:
        return training.held_out_statistics.get(self.name, {})

    def score(self, study: NormalisedStudy) -> ScoreMap:
        return ScoreMap(self.score_values(study.values, study.channels))


def fit_statistics(
    cohort: Cohort,
    methods: Sequence[str],
    settings: Settings = _USUAL,
    files: ModelFiles | None = None,
    listener: Listener = ignore,
) -> tuple[Atlas, dict[str, StatisticalMethod]]:
    studies, sequences, voxels = cohort.shape
    atlas = Atlas.empty(sequences, voxels, cohort.read(slice(1), slice(1)).device)
    fitted = {name: method_class(name).empty(atlas, studies, settings, files) for name in methods}
    stage, done = Stage(listener, "Fitting", _PROGRESS_STEPS), 0
    for block in deviations(cohort):
        atlas.learn(block)
        for method in fitted.values():
            method.learn(block)
        while done < _PROGRESS_STEPS * block.voxels.stop // voxels:
            done += 1
            stage.advance()
    return atlas, fitted


def cross_validate(
    probes: torch.Tensor,
    subjects: Sequence[str],
    sequences: list[str],
    methods: Sequence[str],
    settings: Settings = _USUAL,
    listener: Listener = ignore,
) -> dict[str, dict[str, ScoreDistribution]]:
    """Refits the methods without each fold, on (studies, sequences, a sample of the voxels)."""
    summaries: dict[str, dict[str, list[np.ndarray]]] = {}
    for fold in tracked(folds_of(subjects, _FOLDS, _MOST_HELD_OUT), "Calibrating", listener):
        rest = TensorCohort(probes[[study for study in range(len(probes)) if study not in fold]])
        _, fitted = fit_statistics(rest, methods, settings)
        for channels in calibrated_sets(len(sequences)):
            key = sequence_set_key(sequences[channel] for channel in channels)
            for name, method in fitted.items():
                for study in fold:
                    summary = summarise(method.score_values(probes[study, list(channels)], channels))
                    if summary is not None:
                        summaries.setdefault(name, {}).setdefault(key, []).append(summary)
    return {name: {key: distribution_of(rows) for key, rows in sets.items()} for name, sets in summaries.items()}
