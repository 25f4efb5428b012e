"""The Review tab: from loaded volumes or a stored result to reviewed findings."""

from pathlib import Path

import qt

from ...core.errors import InputError
from ...core.finding_text import NO_MODEL
from ...core.progress import Event, Failure
from .. import settings
from ..demo import Demo
from ..logic import Logic, sequences_of
from ..scene import exams, result, review_files, views
from ..scene.result import Result
from ..scene.watch import scene_watch
from ..widgets import controls
from ..widgets.job_button import JobButton
from ..widgets.model_choice import ModelChoice
from ..worker import process
from ..worker.job import Job
from .change_section import ChangeSection
from .cursor_section import CursorSection
from .findings_section import FindingsSection
from .prior_choice import PriorChoice
from .reading_section import ReadingSection
from .registration_section import RegistrationSection
from .scan_choice import ScanChoice
from .worklist import Worklist

_SAME_PATIENT = "--same-patient"


class ReviewTab:
    title = "Review"

    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._exam: exams.Exam | None = None
        self._result: Result | None = None
        self._warmed_for: exams.Exam | None = None
        self._demo = JobButton("Try the demo", "demo", self._start_demo, lambda job: self._open_demo(job.wait()))
        controls.set_tip(self._demo.button, "Makes a synthetic patient and a small model. Needs no files of yours.")
        self._model = ModelChoice("model", self._model_changed, optional=True)
        self._scans = ScanChoice(self._exam_picked)
        self._prior = PriorChoice()
        self._change = ChangeSection(logic)
        self._compute = JobButton("Compute maps", "compute", self._start_detection, self._detected)
        self._compute.button.setStyleSheet("font-weight: bold")
        self.worklist = Worklist(logic, self._show)
        self._same_patient = controls.named(qt.QCheckBox(f"They are of one patient ({_SAME_PATIENT})"), "samePatient")
        self._same_patient.hide()
        self._other_model = controls.Note("otherModel")
        self._reading = ReadingSection(logic)
        self._cursor = CursorSection()
        self._findings = FindingsSection(logic, self._cursor.show_at)
        self._volumes = controls.section("Volumes", "volumes", self._scans.widget)
        self._registration = RegistrationSection(logic, lambda: self._scans.chosen)

        self.widget = controls.form(
            self._demo.widget,
            ("Study", controls.row(self._scans.study_box, self.worklist.opener.button)),
            self.worklist.opener.widget,
            self.worklist.widget,
            self._prior.widget,
            ("Model", controls.row(self._model.widget, self._compute.button)),
            *(part.widget for part in (self._model.summary, self._compute, self._scans.note)),
            self._same_patient,
            self._volumes,
            self._other_model.widget,
            self._reading.notes,
            self._change.widget,
            *(section.widget for section in (self._findings, self._cursor, self._reading, self._registration)),
            margins=True,
        )

        self._model.choose_latest()
        self.refresh()
        scene_watch().listeners.append(self.refresh)

    def cleanup(self) -> None:
        scene_watch().listeners.remove(self.refresh)
        self._demo.cancel()
        self._compute.cancel()
        for part in (self._scans, self._findings, self._cursor, self._registration, self.worklist):
            part.cleanup()

    def use_model(self, folder: Path) -> None:
        self._model.choose(folder)

    def try_demo(self) -> None:
        self._demo.widget.show()
        self._demo.run()

    def refresh(self) -> None:
        self._scans.refresh()
        if self._scans.exam != self._exam:
            self._exam = self._scans.exam
            self._registration.forget_start()
            self._same_patient.setChecked(False)
            self._same_patient.hide()
            if not self._compute.job:
                self._compute.clear()
        self._prior.refresh(self._exam)
        current = result.result_for(self._exam)
        if current and self.widget.visible:
            views.paint(current, only_empty=True)  # a view has come back to this study
        if self.widget.visible:
            self._warm_up(None if current or not self._scans.chosen else self._exam)
        if current != self._result:
            self._result, self._volumes.collapsed = current, current is not None  # room for the findings
        self._demo.widget.setVisible(bool(self._demo.job or self._demo.status.widget.text or not self._exam))
        self._model.summary.widget.setVisible(self._model.needs_attention or not current)
        other_model = (
            current
            and not review_files.linked_folder(current)
            and current.record.model_id != (self._model.card and self._model.card.id)
        )
        self._other_model.warn("This result comes from another model than the one chosen." if other_model else "")
        for section in (self._findings, self._cursor, self._reading, self._change, self._registration):
            section.set_result(current)

    def _warm_up(self, waiting: exams.Exam | None) -> None:
        """The engine loads while the user looks at a study that has no maps yet. Once, so that Cancel ends it."""
        if waiting and waiting != self._warmed_for and not self._compute.job:
            process.warm_up()
        self._warmed_for = waiting

    def _model_changed(self) -> None:
        self._scans.set_sequences(sequences_of(self._model.card))
        self.refresh()

    def _exam_picked(self) -> None:
        if current := result.result_for(self._scans.exam):
            views.show(current)
        else:
            views.show_scan(views.preferred_scan(self._scans.chosen or {"": self._scans.volumes[0]}), fit=True)
        self.refresh()

    def _start_demo(self) -> Job | None:
        if not self._demo.packages_ready():
            return None
        if demo := self._logic.cachedDemo():
            self._open_demo(demo)
            return None
        return self._logic.makeDemo(device=settings.DEVICE.get())

    def _open_demo(self, demo: Demo) -> None:
        self._demo.clear()  # or its notices would stay above the next real patient
        volumes = demo.load()
        self.use_model(demo.model)
        self._scans.refresh(exams.exam_of(volumes["T2"]))
        self._exam_picked()
        self._compute.run()

    def _start_detection(self) -> Job | None:
        self.refresh()
        if self._model.problem:
            raise InputError("Choose another model, or No model.")
        scans = self._scans.chosen
        doubt = exams.mixed_studies_warning(scans.values())
        if doubt and not controls.confirm(f"{doubt}\n\nAre they of one patient, and shall they be read together?"):
            return None
        if not self._compute.packages_ready(self._model.card.settings.engine if self._model.card else "torch"):
            return None
        if unstated := self._scans.contrast_unstated:
            scans = {name: scan for name, scan in scans.items() if name != "T1ce"} | {"T1": unstated[0]}
        choices = {"device": settings.DEVICE.get(), "same_patient": self._same_patient.checked, **self._prior.choices}
        job = self._logic.detect(scans, self._model.folder, self._registration.start, True, unstated, **choices)
        return job.listen(self._follow).listen(self._prior.follow)

    def _follow(self, event: Event) -> None:
        """Offers the way out that a refusal names."""
        if isinstance(event, Failure):
            if event.picture or "--start" in event.message:
                self._registration.show_failure(event.picture)
            if _SAME_PATIENT in event.message:
                self._same_patient.show()

    def _detected(self, job: Job[Result]) -> None:
        new = job.wait()
        self._registration.forget_start()
        views.show(new)
        self._show(new)
        if new.has_prior_images:
            self._logic.compareWithPrior(new)
        self._compute.show_notices(except_in="\n".join([NO_MODEL, *new.record.shifts, *new.record.warnings]))

    def _show(self, new: Result) -> None:
        self._scans.refresh(new.exam)
        self.refresh()
