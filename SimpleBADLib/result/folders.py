"""A study's folder: written whole or not at all, and kept by a rerun if it is that run's result."""

from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..alignment.study_job import StudyJob
from ..core.atomic import inner_folder, move, new_folder, partial_folder
from ..core.documents import digest
from ..core.errors import InputError
from ..core.notices import NOTE, Notice
from ..core.progress import Stage
from ..core.study_record import STUDY_FILE, StudyRecord
from ..core.truncation import require_whole_files
from ..core.version import SOFTWARE
from ..io.grids import Grid
from ..io.images import write_image, write_transform
from ..io.study import Selection
from ..runtime.locks import sweep
from ..runtime.runner import Runner

Images = dict[str, tuple[np.ndarray, Grid]]  # by file name


@contextmanager
def writing(folder: Path, images: Images) -> Iterator[None]:
    """Compresses and writes while the block runs."""

    def write(name: str) -> None:
        write_image(folder / name, *images[name], compressed=name.endswith(".gz"))

    with ThreadPoolExecutor(torch.get_num_threads()) as writers:
        written = writers.map(write, images)
        yield
        list(written)


def write_record(folder: Path, record: StudyRecord) -> None:
    """With the transforms. It comes last, and lists the files beside it."""
    for name, transform in record.transforms.items():
        write_transform(folder / f"{name}.tfm", np.array(transform))
    record.files = sorted(file.name for file in folder.iterdir())
    record.save(folder)


@dataclass(frozen=True)
class StudyFolder:
    folder: Path
    record: StudyRecord
    notices: list[Notice]


@dataclass(frozen=True)
class FolderJob(StudyJob):
    """Its inputs have a `study` and a `content`."""

    out: Path
    is_cohort: bool

    @property
    @abstractmethod
    def settings(self) -> object:
        """All that decides a result, apart from the inputs."""

    @abstractmethod
    def write(self, inputs: Any, folder: Path) -> None:
        """Fills an empty folder, ending with `write_record`."""

    def recipe(self, inputs: Any) -> str:
        return digest(SOFTWARE, inputs.content, self.settings)

    def target(self, inputs: Any) -> Path:
        return inner_folder(self.out, inputs.study.id) if self.is_cohort else self.out

    def recall(self, inputs: Any, target: Path) -> Any:
        if not (target / STUDY_FILE).exists():
            return None
        record = StudyRecord.load(target)
        if record.recipe != self.recipe(inputs):
            made_by = f", made by {record.software}" if record.software != SOFTWARE else ""
            raise InputError(
                f"{target} already holds another result{made_by}, and nothing is overwritten. Choose another output."
            )
        if not all((target / name).exists() for name in record.files):
            return None
        kept = Notice("kept", NOTE, "", f"{target} already holds this result.")
        return StudyFolder(target, record, [kept, *record.notices])

    def make(self, inputs: Any, target: Path) -> Any:
        if (target / STUDY_FILE).exists():
            self._restore(inputs, target)
        else:
            with new_folder(target, last=STUDY_FILE) as partial:
                self.write(inputs, partial)
        record = StudyRecord.load(target)
        return StudyFolder(target, record, record.notices)

    def _restore(self, inputs: Any, target: Path) -> None:
        """Adds the files that have gone, and touches no other: a review may rest on them."""
        with partial_folder(target, target) as again:
            self.write(inputs, again)
            require_whole_files(again)
            stored, fresh = StudyRecord.load(target), StudyRecord.load(again)
            lost = [name for name in stored.files if not (target / name).exists()]
            if lost and _summary(stored) != _summary(fresh):
                raise InputError(f"{target} lacks {lost[0]}, which does not come out the same. Choose another output.")
            for name in lost:
                move(again / name, target / name)


def _summary(record: StudyRecord) -> object:
    return record.files, [(found.side, found.region, round(found.strength)) for found in record.findings or []]


@dataclass
class BatchResult:
    """By study id."""

    records: dict[str, StudyRecord] = field(default_factory=dict)
    folders: dict[str, Path] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def write_folders(selection: Selection, job: FolderJob, runner: Runner, stage: Stage) -> BatchResult:
    sweep(job.out if selection.is_cohort else job.out.resolve().parent)
    outcomes = runner.run(job, {study.id: study for study in selection.studies}, job.out, stage)
    if not outcomes.done:
        raise InputError(f"No study of {selection.source} could be processed. {next(iter(outcomes.failures.values()))}")
    records = {study: done.record for study, done in outcomes.done.items()}
    return BatchResult(records, {study: done.folder for study, done in outcomes.done.items()}, outcomes.failures)
