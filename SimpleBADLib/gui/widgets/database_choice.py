"""Picks a cohort's studies from Slicer's DICOM database."""

from collections.abc import Callable, Mapping

import qt

from ..scene import dicom_database
from . import controls, tables


class DatabaseChoice:
    """`uses` has a button's text for each label. `chosen` gets the labels by study UID."""

    def __init__(self, name: str, uses: Mapping[str, str], chosen: Callable[[dict[str, str]], object]) -> None:
        self.titles: dict[str, str] = {}
        self._labels: dict[str, str] = {}
        self._chosen = chosen
        self._table = tables.table(f"{name}Database", ("Used as", "Study"))
        self._table.setSelectionMode(qt.QAbstractItemView.ExtendedSelection)
        self._table.horizontalHeader().setStretchLastSection(True)
        buttons = [self._button(text, f"{name}Use{label.title()}", label) for label, text in uses.items()]
        remove = self._button("Remove", f"{name}Remove", None)
        self.widget = controls.form(self._table, controls.row(*buttons, remove))
        self.widget.hide()

    def open(self) -> None:
        self.titles = dicom_database.studies()
        self._labels = {study: label for study, label in self._labels.items() if study in self.titles}
        self._fill()
        self.widget.show()

    def close(self) -> None:
        self._labels = {}
        self.widget.hide()

    def _button(self, text: str, name: str, label: str | None) -> qt.QPushButton:
        return controls.button(text, name, lambda: self._mark(label), "For the selected studies")

    def _mark(self, label: str | None) -> None:
        studies = list(self.titles)
        for index in self._table.selectionModel().selectedRows():
            self._labels.pop(studies[index.row()], None)
            if label:
                self._labels[studies[index.row()]] = label
        self._fill()
        self._chosen({study: self._labels[study] for study in studies if study in self._labels})

    def _fill(self) -> None:
        tables.fill(self._table, [(self._labels.get(study, ""), title) for study, title in self.titles.items()])
        tables.fit_height(self._table)
