"""The table of findings: its columns, their sorting and the selection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import qt

from ...core import finding_text
from ...core.change import CHANGES, ENLARGED, RESOLVED, SMALLER
from ...core.review import ACCEPTED, REJECTED, UNREVIEWED, Review
from ...core.study_record import Finding
from ..widgets import controls, tables

_MARKS = {ACCEPTED: "✔", REJECTED: "✘", UNREVIEWED: ""}
_LINES_SHOWN = 15
_CELL_MARGINS = 10  # pixels


@dataclass(frozen=True)
class Column:
    title: str
    tip: str
    text: Callable[[Finding, Review], str]
    order: Callable[[Finding, Review], Any] | None = None  # by default, that of its text
    widest: str = ""  # a text that must fit. The column without one takes what is left.


def _location(finding: Finding, review: Review) -> str:
    place = f"{finding.side.capitalize()} {finding.region}".replace("white matter", "WM")
    if finding.location not in finding.region:
        place = f"{place} ({finding.location})"
    name = review.names.get(finding.number)
    return f"{name}: {place}" if name else place


def _pattern(finding: Finding, review: Review) -> str:
    comment = review.comments.get(finding.number)
    return "\n".join(filter(None, [finding.pattern or finding_text.deviations_of(finding), comment and f"“{comment}”"]))


COLUMNS = [
    Column("No.", "The strongest first", lambda one, _: str(one.number), lambda one, _: one.number, "888"),
    Column(
        "Location",
        "The side is the patient's, and WM is white matter",
        _location,
        lambda one, _: (one.location, one.side, one.region),
    ),
    Column(
        "mm",
        "The longest axial diameter",
        lambda one, _: f"{finding_text.length_mm(one):.0f}",
        lambda one, _: -finding_text.length_mm(one),
        "188",
    ),
    Column("ml", "The volume", lambda one, _: millilitres(one.volume_ml), lambda one, _: -one.volume_ml, "0.88"),
    Column("Pattern", "The signal, and your comment", _pattern, widest="bright on FLAIR,"),
    Column("✔", "Your verdict", lambda one, review: _MARKS[review.verdict(one.number)], widest="✔"),
]


def _change(finding: Finding, review: Review) -> str:
    differs = finding.change in (ENLARGED, SMALLER, RESOLVED) and finding.prior_volume_ml
    return f"{finding.change}\nwas {millilitres(finding.prior_volume_ml or 0)}" if differs else finding.change


_CHANGE_TIP = "Since the prior exam, with the volume then in ml"
COLUMNS_WITH_CHANGE = [
    replace(COLUMNS[0], tip="The new and the enlarged first"),
    Column("Change", _CHANGE_TIP, _change, lambda one, _: (*CHANGES, "").index(one.change), "compared"),
    *(column for column in COLUMNS[1:] if column.title != "mm"),  # for room. The tooltip has it.
]


def millilitres(volume: float) -> str:
    return f"{max(volume, 0.01) if volume else 0:.{0 if volume >= 10 else 1 if volume >= 1 else 2}f}"


class FindingsTable:
    """`picked` is called when the reader selects rows."""

    def __init__(self, picked: Callable[[], object]) -> None:
        self.findings: list[Finding] = []  # as the rows are sorted
        self._review = Review()
        self._rows: list[list[str]] = []
        self._sorting = 0, False  # the column, and whether in reverse
        self.widget = table = tables.table("findingsTable")
        table.setSelectionMode(qt.QAbstractItemView.ExtendedSelection)
        table.setWordWrap(True)
        table.setTextElideMode(qt.Qt.ElideNone)
        table.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarAlwaysOff)
        table.setVerticalScrollBarPolicy(qt.Qt.ScrollBarAlwaysOn)  # or its coming would change the wrapping
        table.setFixedHeight((_LINES_SHOWN + 2) * table.fontMetrics().height() + 8)
        table.verticalHeader().setMinimumSectionSize(table.fontMetrics().height())
        header = table.horizontalHeader()
        header.setMinimumSectionSize(1)
        header.setHighlightSections(False)
        self._set_columns(COLUMNS)
        header.connect("sectionClicked(int)", self._sort_by)
        header.connect("sectionResized(int,int,int)", self._column_resized)
        table.connect("itemSelectionChanged()", picked)
        table.connect("cellClicked(int,int)", lambda *_: picked())

    def _set_columns(self, columns: list[Column]) -> None:
        table, header = self.widget, self.widget.horizontalHeader()
        self._columns, self._rows, self._sorting = columns, [], (0, False)
        self._widths = [0] * len(columns)  # resizing reports each one
        with controls.silent(table):
            tables.fill(table, [], [column.title for column in columns])
        for index, column in enumerate(columns):
            controls.set_tip(table.horizontalHeaderItem(index), f"{column.tip}. Click to sort.")
            header.setSectionResizeMode(index, qt.QHeaderView.Fixed if column.widest else qt.QHeaderView.Stretch)
            if column.widest:
                header.resizeSection(index, table.fontMetrics().boundingRect(column.widest).width() + _CELL_MARGINS + 2)
        self._widths = [header.sectionSize(index) for index in range(len(columns))]

    @property
    def selected(self) -> list[Finding]:
        rows = sorted(index.row() for index in self.widget.selectionModel().selectedRows())
        return [self.findings[row] for row in rows]

    def select(self, number: int | None) -> None:
        row = next((row for row, finding in enumerate(self.findings) if finding.number == number), None)
        with controls.silent(self.widget):
            if row is None:
                self.widget.clearSelection()
            else:
                flags = qt.QItemSelectionModel.ClearAndSelect | qt.QItemSelectionModel.Rows
                self.widget.setCurrentCell(row, 0, flags)

    def show(self, findings: Sequence[Finding], review: Review) -> None:
        """Writes only the rows that change. If they move, the selection is cleared."""
        if (columns := COLUMNS_WITH_CHANGE if any(one.change for one in findings) else COLUMNS) is not self._columns:
            self._set_columns(columns)
        column, reverse = columns[self._sorting[0]], self._sorting[1]
        order = column.order or column.text
        ordered = sorted(findings, key=lambda finding: order(finding, review), reverse=reverse)
        rows = [[each.text(finding, review) for each in columns] for finding in ordered]
        with controls.silent(self.widget):
            if any(old.number != new.number for old, new in zip(self.findings, ordered, strict=False)):
                self.widget.clearSelection()
            self.widget.setRowCount(len(rows))
            for row, (finding, cells) in enumerate(zip(ordered, rows, strict=True)):
                if row >= len(self._rows) or cells != self._rows[row] or finding != self.findings[row]:
                    tip = _in_detail(finding)
                    tables.fill_row(self.widget, row, [(text, tip) for text in cells])
                    self._fit_row(row, cells)
        self.findings, self._review, self._rows = ordered, review, rows

    def _column_resized(self, column: int, before: int, width: int) -> None:
        self._widths[column] = width  # the table still gives the old one
        for row, cells in enumerate(self._rows):
            self._fit_row(row, cells)

    def _fit_row(self, row: int, cells: list[str]) -> None:
        """Qt's own fitting wraps a little later than its drawing does, and can lose a last word."""
        metrics = self.widget.fontMetrics()
        boxes = [
            metrics.boundingRect(0, 0, self._widths[column] - _CELL_MARGINS, 0, qt.Qt.TextWordWrap, cells[column])
            for column in range(len(cells))
            if len(cells[column].split()) > 1
        ]
        self.widget.setRowHeight(row, max([metrics.height(), *(box.height() for box in boxes)]) + 4)

    def _sort_by(self, column: int) -> None:
        selected = self.selected
        self._sorting = column, self._sorting == (column, False)
        self.show(sorted(self.findings, key=lambda finding: finding.number), self._review)
        self.select(selected[0].number if selected else None)


def _in_detail(finding: Finding) -> str:
    mni = ", ".join(finding_text.signed(value, 0) for value in finding.peak_mni)
    parts = [finding_text.size_of(finding), finding_text.deviations_of(finding), f"MNI {mni}"]
    if finding.prior_volume_ml:
        parts.insert(1, f"{millilitres(finding.prior_volume_ml)} ml in the prior exam")
    if finding.axial_mm:
        parts.insert(1, f"{finding.axial_mm:.0f} mm in the axial plane")
    if finding.enhancing_ml:
        parts.insert(1, f"{millilitres(finding.enhancing_ml)} ml enhance")
    parts.append(f"Strength {finding.strength:.1f}" if finding.strength > 0 else "Added by you")
    if rate := finding_text.healthy_rate_of(finding):
        parts.append(f"As strong in {rate} of the model's healthy studies")
    return ". ".join(filter(None, parts)) + "."
