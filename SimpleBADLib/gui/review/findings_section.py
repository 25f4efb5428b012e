"""Going through the findings: judging, commenting and adding to them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ...core import finding_text
from ...core.errors import InputError
from ...core.review import ACCEPTED, REJECTED, UNREVIEWED, Review
from ...core.study_record import Finding
from ..logic import Logic
from ..scene import drawings, review_files, views
from ..scene.findings import Findings
from ..scene.nodes import Volume
from ..scene.result import Result
from ..widgets import controls
from ..worker import dependencies, outlining
from ..worker.job import Cancelled, Job
from ..worker.process import WorkerError
from .export_buttons import ExportButtons
from .findings_table import FindingsTable, millilitres
from .lesion_picker import LesionPicker
from .sensitivity import SensitivitySlider

_SCOPE = "Findings are sought inside the skull. The skull, orbits and scalp are left out."


class FindingsSection:
    """`pointed_out` gets the world position of a finding that the views were taken to."""

    def __init__(self, logic: Logic, pointed_out: Callable[[np.ndarray], object]) -> None:
        self._logic, self._pointed_out = logic, pointed_out
        self._findings: Findings | None = None
        self._chosen: int | None = None
        self._described: object = None  # the outlines that were last sent to the worker
        self._totals = controls.Note("findingsSummary")
        controls.set_tip(self._totals.widget, _SCOPE)
        self._problem = controls.Note("findingsProblem")
        self._table = FindingsTable(self._row_picked)
        self._sensitivity = SensitivitySlider(self._set_threshold)
        self._picker = LesionPicker("Add missed lesion (M)", self._armed, self._add_at)
        self._region = controls.line_edit("findingRegion", "Corrected region")
        self._comment = controls.line_edit("findingComment", "Comment")
        for line, store in ((self._region, Findings.correct_region), (self._comment, Findings.comment)):
            line.connect("textEdited(QString)", self._text_handler(store))
            line.connect("returnPressed()", lambda: self._table.widget.setFocus())  # so that the keys work again
        self._exports = ExportButtons(logic)
        actions = {
            "P": ("Previous", lambda: self._step(-1)),
            "N": ("Next", lambda: self._step(1)),
            "A": ("Accept", lambda: self._decide(ACCEPTED)),
            "X": ("Reject", lambda: self._decide(REJECTED)),
        }
        steps = [
            controls.button(f"{text} ({key})", f"{text.lower()}Finding", act) for key, (text, act) in actions.items()
        ]
        self._list = controls.form(self._table.widget, controls.row(*steps), controls.row(self._region, self._comment))
        edit = controls.button(
            "Edit outlines", "editFindings", self._edit, "Opens the accepted ones in the Segment Editor"
        )
        rows = [self._totals.widget, self._list, self._sensitivity.widget, controls.row(self._picker.button, edit)]
        self.widget = controls.named(controls.form(*rows, self._problem.widget, self._exports.widget), "findings")
        self._shortcuts = [controls.shortcut(self._list, key, act) for key, (_, act) in actions.items()]
        self._shortcuts.append(controls.shortcut(self.widget, "M", self._picker.toggle))

    def cleanup(self) -> None:
        self._picker.disarm()
        self._exports.cancel()

    def set_result(self, result: Result | None) -> None:
        findings = Findings(result) if result and result.record.findings is not None else None
        self.widget.setVisible(findings is not None)
        if findings != self._findings:
            self._findings, self._chosen = findings, None
            self._picker.disarm()
            self._exports.set_result(result)
            self._problem.inform("")
        if findings:
            self._show(findings)
            if self.widget.visible:
                self._follow_editor(findings)

    def _show(self, findings: Findings) -> None:
        listed, review, result = findings.all, findings.review, findings.result
        self._table.show(listed, review)
        self._list.setVisible(bool(listed))
        self._totals.inform(_summary(findings))
        self._sensitivity.show(result.record, review.threshold)
        if result.chosen != self._chosen or not self._table.selected:
            self._chosen = result.chosen
            self._table.select(result.chosen)
        selected = self._table.selected
        for line, texts in ((self._region, review.regions), (self._comment, review.comments)):
            line.setEnabled(len(selected) == 1)
            text = texts.get(selected[0].number, "") if len(selected) == 1 else ""
            if line.text.strip() != text:
                line.setText(text)

    @contextmanager
    def _acting(self) -> Iterator[Findings]:
        """Shows what an action of the reader's has changed, or why it failed."""
        assert self._findings is not None, "the controls are hidden without findings"
        findings = self._findings
        self._problem.inform("")
        try:
            yield findings
        except (InputError, WorkerError, Cancelled) as error:
            self._problem.warn(str(error))
        if findings == self._findings:
            self._show(findings)

    def _point_out(self, finding: Finding) -> None:
        with self._acting() as findings:
            self._pointed_out(findings.point_out(finding))
            self._table.select(finding.number)

    def _row_picked(self) -> None:
        if len(selected := self._table.selected) == 1:
            self._point_out(selected[0])
        elif self._findings:
            self._show(self._findings)

    def _step(self, by: int) -> None:
        rows, selected = self._table.findings, self._table.selected
        self._point_out(rows[(rows.index(selected[-1]) + by) % len(rows) if selected else 0])

    def _decide(self, verdict: str) -> None:
        """Goes on to the next finding. The same verdict again takes it back."""
        rows, selected = self._table.findings, self._table.selected
        with self._acting() as findings:
            if not (selected and views.is_shown(findings.result)):  # none is judged unseen
                self._point_out((selected or rows)[0])
                return
            repeated = all(findings.review.verdict(finding.number) == verdict for finding in selected)
            try:
                findings.decide([finding.number for finding in selected], UNREVIEWED if repeated else verdict)
            finally:  # a verdict that cannot be saved into the result still counts
                if not repeated and selected[-1] != rows[-1]:
                    self._point_out(rows[rows.index(selected[-1]) + 1])

    def _set_threshold(self, threshold: float | None) -> None:
        with self._acting() as findings:
            findings.set_threshold(threshold)

    def _text_handler(self, store: Callable[[Findings, int, str], None]) -> Callable[[str], None]:
        def typed(text: str) -> None:
            with self._acting() as findings:
                store(findings, self._table.selected[0].number, text)

        return typed

    def _edit(self) -> None:
        with self._acting() as findings:
            findings.open_editor()

    def _armed(self) -> None:
        with self._acting() as findings:
            if not self._exports.packages_ready():
                self._picker.disarm()
                return
            self._problem.inform("Click on the lesion, in a sequence that shows it well.")
            outlining.prepare(findings.result)

    def _add_at(self, point: np.ndarray, scan: Volume) -> None:
        with self._acting() as findings:
            sequence = next((name for name, own in findings.result.scans.items() if own is scan), None)
            if sequence is None or not findings.result.fit(scan).allowed:
                raise InputError("Click into a view that shows one of the sequences that were examined.")
            self._problem.inform("Outlining…")
            self._logic.addFinding(findings.result, point, sequence).then(lambda job: self._job_ended(findings, job))

    def _follow_editor(self, findings: Findings) -> None:
        """Has the worker measure what was drawn in the Segment Editor, once for each state of it."""
        if not findings.result.segmentation or outlining.is_busy():
            return
        try:
            findings.follow_segments()
            waiting = drawings.undescribed(findings.result)
            state = findings, [(number, drawing.mask.checksum) for number, drawing in waiting.items()]
            if waiting and state != self._described and not dependencies.missing():
                self._described = state
                self._problem.inform("Measuring your outlines…")
                self._logic.describeDrawings(findings.result).then(lambda job: self._job_ended(findings, job))
        except (InputError, WorkerError) as error:
            self._problem.warn(str(error))

    def _job_ended(self, findings: Findings, job: Job) -> None:
        if findings == self._findings:
            with self._acting():
                job.wait()
            self._follow_editor(findings)


def _summary(findings: Findings) -> str:
    listed, review, totals = findings.all, findings.review, findings.totals
    if not listed:
        weaker = len(review.known(findings.result.record))
        more = f" More sensitivity lists up to {finding_text.counted(weaker, 'weaker candidate')}." if weaker else ""
        return f"{finding_text.NO_FINDINGS} {_SCOPE}{more}"
    places = ", ".join(f"{own.count} {place}" for place, own in totals.by_location.items() if place and own.count)
    verdicts = [review.verdict(finding.number) for finding in listed]
    counts = verdicts.count(ACCEPTED), verdicts.count(REJECTED), verdicts.count(UNREVIEWED)
    progress = "{} accepted, {} rejected, {} to review.".format(*counts)
    saved = ""
    if review != Review() and review_files.linked_folder(findings.result):
        saved = " Saved into the result." if review_files.is_saved(findings.result) else " Not saved into the result."
    counted = f"{finding_text.counted(totals.count, 'finding')}, {millilitres(totals.volume_ml)} ml"
    return f"{counted}{': ' if places else ''}{places}.\n{progress}{saved}"
