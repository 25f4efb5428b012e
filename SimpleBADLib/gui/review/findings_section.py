"""The table of findings: going through them, and accepting or rejecting each."""

from collections.abc import Callable

import numpy as np
import qt

from ...core import finding_text
from ...core.errors import InputError
from ...core.review import ACCEPTED, REJECTED, UNREVIEWED
from ...core.study_record import Finding
from ..logic import Logic
from ..scene import views
from ..scene.findings import Findings
from ..scene.result import Result
from ..widgets import controls, tables
from .export_buttons import ExportButtons

_MARKS = {ACCEPTED: "✔ accepted", REJECTED: "✘ rejected", UNREVIEWED: ""}
_ROWS_SHOWN = 5


class FindingsSection:
    """`pointed_out` gets the world position of a finding that the views were taken to."""

    def __init__(self, logic: Logic, pointed_out: Callable[[np.ndarray], object]) -> None:
        self._findings: Findings | None = None
        self._pointed_out = pointed_out
        self._table = tables.table("findingsTable", ["No.", "Finding", "Review"])
        self._table.horizontalHeader().setSectionResizeMode(1, qt.QHeaderView.Stretch)
        self._table.setColumnWidth(0, 34)
        self._table.setColumnWidth(2, 86)
        self._table.connect("itemSelectionChanged()", self._point_out)
        self._table.connect("cellClicked(int,int)", lambda *_: self._point_out())
        self._summary = controls.Note("findingsSummary")
        self._problem = controls.Note("findingsProblem")
        self._exports = ExportButtons(logic)
        actions = {
            "P": ("Previous", lambda: self._step(-1)),
            "N": ("Next", lambda: self._step(1)),
            "A": ("Accept", lambda: self._decide(ACCEPTED)),
            "X": ("Reject", lambda: self._decide(REJECTED)),
        }
        self._steps = controls.row(
            *(controls.button(f"{text} ({key})", f"{text.lower()}Finding", act) for key, (text, act) in actions.items())
        )
        self._shortcuts = [controls.shortcut(self._steps, key, act) for key, (_, act) in actions.items()]
        edit = controls.button("Edit accepted findings", "editFindings", self._edit, "Opens them in the Segment Editor")
        parts = (self._table, self._summary.widget, self._steps, edit, self._problem.widget, self._exports.widget)
        self.widget = controls.section("Findings", "findings", *parts)

    def cleanup(self) -> None:
        self._exports.cancel()

    def set_result(self, result: Result | None) -> None:
        findings = Findings(result) if result and result.record.findings is not None else None
        self.widget.setVisible(findings is not None)
        if findings != self._findings:
            self._findings = findings
            self._exports.set_result(result)
            self._problem.inform("")
            with controls.silent(self._table):
                self._table.setRowCount(0)
            if findings:
                self._fill(findings)

    def _fill(self, findings: Findings) -> None:
        review = findings.review
        rows: list[list[tables.Cell]] = [
            [str(finding.number), (_described(finding), _in_detail(finding)), _MARKS[review.verdict(finding.number)]]
            for finding in findings.all
        ]
        tables.fill(self._table, rows)
        tables.fit_height(self._table, _ROWS_SHOWN, lines=2)
        self._table.setVisible(bool(rows))
        self._steps.setVisible(bool(rows))
        count = f"{len(review.accepted) + len(review.rejected)} of {len(rows)} reviewed."
        self._summary.inform(f"{count if rows else finding_text.NO_FINDINGS} {finding_text.SCOPE}")

    def _chosen(self) -> Finding | None:
        row = self._table.currentRow()
        return self._findings.all[row] if self._findings and row >= 0 and self._table.selectedItems() else None

    def _point_out(self) -> None:
        if self._findings and (finding := self._chosen()):
            result = self._findings.result
            if not views.is_shown(result):  # or the reader would judge it on another study
                views.show(result)
            self._pointed_out(self._findings.point_out(finding))

    def _step(self, by: int) -> None:
        if self._table.rowCount:
            self._table.selectRow((self._table.currentRow() + by) % self._table.rowCount if self._chosen() else 0)
            self._point_out()

    def _decide(self, verdict: str) -> None:
        """Goes on to the next finding. The same verdict again takes it back."""
        if not (self._findings and (finding := self._chosen())):
            self._step(1)  # none is judged unseen
            return
        repeated = self._findings.review.verdict(finding.number) == verdict
        self._findings.decide(finding.number, UNREVIEWED if repeated else verdict)
        self._fill(self._findings)
        if not repeated and finding is not self._findings.all[-1]:
            self._step(1)

    def _edit(self) -> None:
        self._problem.inform("")
        try:
            if self._findings:
                self._findings.open_editor()
        except InputError as error:
            self._problem.warn(str(error))


def _described(finding: Finding) -> str:
    return f"{finding_text.place_of(finding)}\n{finding.diameter_mm:.0f} mm; {finding_text.deviations_of(finding)}"


def _in_detail(finding: Finding) -> str:
    mni = ", ".join(finding_text.signed(value, 0) for value in finding.peak_mni)
    parts = [finding_text.place_of(finding), finding_text.size_of(finding), finding_text.deviations_of(finding)]
    parts += [f"MNI {mni}", f"Strength {finding_text.strength_of(finding)}"]
    if rate := finding_text.healthy_rate_of(finding):
        parts.append(f"As strong in {rate} of the model's healthy studies")
    return ". ".join(parts) + "."
