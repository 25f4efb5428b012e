"""The part of a job that every verb shares: which of a study's scans are read."""

from dataclasses import dataclass
from typing import Any

from ..io.study import Study
from ..runtime.job import Job
from .aligned_study import load_study


@dataclass(frozen=True)
class StudyJob(Job):
    sequences: list[str] | None  # None: all that a study has
    engine: str

    @property
    def fills_the_machine(self) -> bool:
        return self.engine == "ants"

    def image_count(self, study: Study) -> int:
        return len(self.sequences or study.images)

    def read(self, study: Study) -> Any:
        return load_study(study, self.sequences)
