"""`detect`: score maps, findings and a report for each study, in its own folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..core.finding_text import NO_MODEL
from ..core.notices import NOTE, Notice
from ..core.options import DetectOptions, PathLike
from ..core.progress import Listener, Stage, ignore
from ..findings.change.priors import Exams, load_exams
from ..io.cohorts.priors import select_with_prior
from ..io.cohorts.selection import Input, as_path
from ..io.study import Study
from ..pipeline import Pipeline
from ..result.cohort_tables import write_cohort_tables
from ..result.folders import BatchResult, FolderJob, write_folders
from ..runtime.devices import on_device
from ..runtime.runner import Runner
from .signatures import takes

_STEPS = 3  # aligning, scoring, writing


@takes(DetectOptions)
def detect(source: Input, out: PathLike, *, progress: Listener = ignore, **options: Any) -> BatchResult:
    """Writes each study's maps, findings and report. Gives `records`, `folders` and `failures`, each by study id.

    Parameters
    ----------
    source : a study or a cohort
        A study as for `examine`; or a table, a folder of studies, a list of `Study` or a pandas DataFrame.
    out : path
        For one study, its folder. A cohort gets a folder for each study, findings.csv and studies.csv.

    Examples
    --------
    >>> records = sb.detect("test.csv", "cohort-maps", model="site-model").records
    """
    chosen, folder = DetectOptions(**options), as_path(out)
    selection = select_with_prior(source, chosen, progress)

    def run(device: torch.device) -> BatchResult:
        pipeline = Pipeline.of(chosen, device)
        if not pipeline.model:
            progress(Notice("no_model", NOTE, NO_MODEL))
        by_steps = not (selection.is_cohort or chosen.scheduler)
        stage = Stage(progress, "Detecting", _STEPS if by_steps else len(selection.studies))
        step = stage.advance if by_steps else _no_step
        job = Detection(pipeline.sequences, pipeline.engine, folder, selection.is_cohort, pipeline, step)
        runner = Runner(device, chosen.scheduler, chosen.device, progress, selection.is_cohort)
        return write_folders(selection, job, runner, stage)

    batch = on_device(chosen.device, run, progress)
    if selection.is_cohort:
        write_cohort_tables(folder, [study.id for study in selection.studies], batch, progress)
    return batch


def _no_step() -> None:
    """Unlike a lambda, this can be sent to a cluster."""


@dataclass(frozen=True)
class Detection(FolderJob):
    pipeline: Pipeline
    step: Callable[[], None]

    @property
    def settings(self) -> object:
        return self.pipeline.recipe

    def image_count(self, study: Study) -> int:
        return super().image_count(study) * (2 if study.prior else 1)

    def read(self, study: Study) -> Exams:
        return load_exams(study, self.sequences)

    def write(self, inputs: Exams, folder: Path) -> None:
        prior = self.pipeline.score_prior(inputs.prior, self.out) if inputs.prior else None
        aligned = self.pipeline.align(inputs.current, self.out)
        self.step()
        result = self.pipeline.result(self.pipeline.score(aligned), prior)
        del aligned, prior  # with their resampled scans
        self.step()
        result.record.recipe = self.recipe(inputs)
        result.write_into(folder)
