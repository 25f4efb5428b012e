"""The Evaluation tab: from a test cohort and a model to figures and a verdict."""

from pathlib import Path

import qt

from ...core.errors import InputError
from .. import settings
from ..logic import Logic
from ..widgets import controls
from ..widgets.cohort_choice import CohortChoice
from ..widgets.job_button import JobButton
from ..widgets.model_choice import ModelChoice
from ..worker.job import Job
from .finished import Evaluation
from .results import EvaluationResults

_INTRODUCTION = "Measures a model against masks and labels, and checks whether its scores are about the lesions."
_USES = {"healthy": "Add as healthy", "pathological": "Add as pathological"}


class EvaluationTab:
    title = "Evaluation"

    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._cohort = CohortChoice("testCohort", _USES, lambda: None)
        self._model = ModelChoice("evaluationModel", lambda: None)
        self._folder = controls.line_edit("evaluationFolder", "A new folder, or that of a cancelled run")
        self._labels = controls.line_edit("evaluationLabels", "All, or for example 1, 4 or oedema")
        self._label_file = controls.line_edit("evaluationLabelFile", "ITK-SNAP's label descriptions, if any")
        self._maps = controls.line_edit("evaluationMaps", "NAME=FOLDER; NAME=FOLDER")
        self._run = JobButton("Evaluate", "evaluate", self._start, self._finished)
        self._results = EvaluationResults()

        options = (("Lesion labels", self._labels), ("Label names", self._label_file), ("Your maps", self._maps))
        self.widget = controls.form(
            controls.Note("evaluationIntroduction", _INTRODUCTION).widget,
            self._cohort.widget,
            ("Model", self._model.widget),
            self._model.summary.widget,
            ("Save in", controls.row(self._folder, controls.button("Choose…", "evaluationChooseFolder", self._browse))),
            controls.section("Labels and your own maps", "evaluationOptions", *options, collapsed=True),
            self._run.widget,
            controls.button("Open a finished evaluation…", "evaluationOpen", self._open_finished),
            self._results.widget,
            margins=True,
        )

    def cleanup(self) -> None:
        self._cohort.cleanup()
        self._run.cancel()

    def suggest_model(self) -> None:
        if not self._model.folder:
            self._model.choose_latest()

    def use_model(self, folder: Path) -> None:
        self._model.choose(folder)

    def _browse(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, "Choose an empty folder", self._folder.text):
            self._folder.setText(folder)

    def _open_finished(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, "Open an evaluation", self._folder.text):
            self._run.clear()
            try:
                self._results.show(Evaluation.load(Path(folder)))
            except InputError as error:
                self._run.status.warn(str(error))

    def _start(self) -> Job | None:
        cohort, folder = self._cohort.path, Path(self._folder.text.strip()).expanduser()
        if not (self._model.folder and self._model.card):
            raise InputError("Choose a model first.")
        if not folder.is_absolute():
            raise InputError("Choose where to save the evaluation, with its full path.")
        maps = [entry.partition("=")[::2] for entry in self._maps.text.split(";") if entry.strip()]
        if not all(name.strip() and path.strip() for name, path in maps):
            raise InputError("Write your maps as NAME=FOLDER, with a semicolon between several.")
        if not self._run.packages_ready():
            return None
        self._results.show(None)
        return self._logic.evaluate(
            cohort,
            self._model.folder,
            folder,
            maps={name.strip(): path.strip() for name, path in maps},
            labelFile=self._label_file.text.strip() or None,
            labels=self._labels.text.strip() or None,
            device=settings.DEVICE.get(),
        )

    def _finished(self, job: Job[Evaluation]) -> None:
        evaluation = job.wait()
        record = evaluation.record
        self._results.show(evaluation)
        self._run.show_notices(except_in="\n".join(record.notes))
        self._run.status.inform(f"Evaluated {len(record.studies)} studies, {len(record.failures) or 'none'} left out.")
