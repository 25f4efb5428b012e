"""What a method is given to learn from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..alignment.template import Region
from ..core.method_kinds import method_class
from ..core.model_card import ScoreDistribution, TrainingLog
from ..core.notices import Notice
from ..core.progress import Listener
from .atlas import Atlas
from .cohort import CachedCohort
from .files import ModelFiles
from .statistical import StatisticalMethod, cross_validate, fit_statistics


@dataclass(eq=False)
class Training:
    cohort: CachedCohort
    region: Region
    files: ModelFiles  # of the model that is being written, with its card
    methods: list[str]
    log: TrainingLog
    checkpoints: dict[str, Path]  # by method: a file that outlasts an interruption
    listener: Listener

    def warn(self, notice: Notice) -> None:
        self.log.warnings.append(notice.message)
        self.listener(notice)

    @property
    def _statistical(self) -> list[str]:
        return [name for name in self.methods if issubclass(method_class(name), StatisticalMethod)]

    @cached_property
    def statistics(self) -> tuple[Atlas, dict[str, StatisticalMethod]]:
        """The atlas and all statistical methods, from one pass over the cohort."""
        return fit_statistics(self.cohort, self._statistical, self.files.card.settings, self.files, self.listener)

    @cached_property
    def held_out_statistics(self) -> dict[str, dict[str, ScoreDistribution]]:
        card, subjects = self.files.card, [study.subject for study in self.cohort.studies]
        probes = self.cohort.probes
        return cross_validate(probes, subjects, card.sequences, self._statistical, card.settings, self.listener)
