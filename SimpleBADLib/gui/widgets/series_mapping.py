"""Shows which sequence each name of a series was taken for, and lets the user correct it for the whole cohort."""

from collections import Counter
from collections.abc import Callable

import qt

from ...core.sequence_kinds import SEQUENCE_KINDS
from ...core.sequences import MASK
from ...core.series_choice import LEAVE_OUT
from ..worker.inspection import Row
from . import controls, tables

_AS_RECOGNISED = ""
_CHOICES = {
    _AS_RECOGNISED: "As recognised",
    **{sequence: sequence for sequence in SEQUENCE_KINDS},
    MASK: "Lesion mask",
    LEAVE_OUT: "Left out",
}


class SeriesMapping:
    def __init__(self, name: str, corrected: Callable[[], object]) -> None:
        self.corrections: dict[str, str] = {}
        self._names: list[str] = []
        self._corrected = corrected
        self._table = tables.table(f"{name}Series", ("Series", "Taken for", "Used in"))
        self._table.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)
        self._table.connect("itemSelectionChanged()", self._show_choice)
        self._choice = controls.combo_box(f"{name}Sequence", self._correct, _CHOICES)
        self._remark = controls.Note(f"{name}Remark")
        self._remarks: dict[str, list[str]] = {}
        self.widget = controls.form(self._table, self._remark.widget, ("In every study, it is", self._choice))
        self.widget.hide()

    def clear(self) -> None:
        self.corrections = {}
        self.show([])

    def show(self, series: list[Row]) -> None:
        by_name: dict[str, list[Row]] = {}
        for row in series:
            by_name.setdefault(row["name"], []).append(row)
        self._names = sorted(by_name, key=str.casefold)
        self._remarks = {name: [row["remark"] for row in rows if row["remark"]] for name, rows in by_name.items()}
        tables.fill(self._table, [((name, name), *_summary(by_name[name])) for name in self._names])
        tables.fit_height(self._table)
        self._show_choice()
        self.widget.setVisible(bool(series))

    @property
    def _selected(self) -> str | None:
        row = self._table.currentRow()
        return self._names[row] if 0 <= row < len(self._names) else None

    def _show_choice(self) -> None:
        name = self._selected
        self._choice.setEnabled(name is not None)
        controls.fill(self._choice, _CHOICES, self.corrections.get(name or "", _AS_RECOGNISED))
        usual = Counter(self._remarks.get(name or "", [])).most_common(1)
        self._remark.inform(
            "Select a series to correct it." if name is None else f"Note: {usual[0][0]}." if usual else ""
        )

    def _correct(self) -> None:
        if (name := self._selected) is not None:
            self.corrections.pop(name, None)
            if sequence := self._choice.currentData:
                self.corrections[name] = sequence
            self._corrected()


def _summary(rows: list[Row]) -> tuple[str, str]:
    sequences = ", ".join(dict.fromkeys(row["sequence"] for row in rows if row["sequence"]))
    used = {row["id"] for row in rows if row["used"] == "yes"}
    return sequences or "–", f"{len(used)} of {len({row['id'] for row in rows})}"
