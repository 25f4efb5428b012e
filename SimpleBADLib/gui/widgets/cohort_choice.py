"""Picks a cohort, and shows which series each of its studies has for each sequence."""

import itertools
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import qt

from ...core.errors import InputError
from ...core.sequence_kinds import SEQUENCE_KINDS
from ...core.sequences import MASK, is_image_file
from ...core.series_choice import CONTRAST_UNSTATED, SERIES_LIST_NOTICE
from ..scene import dicom_database
from ..worker import inspection, process
from ..worker.inspection import Inspection, Row
from ..worker.job import Job
from . import controls, tables
from .database_choice import DatabaseChoice
from .job_button import JobButton
from .series_mapping import SeriesMapping

_PLACEHOLDER = "A table, or a folder of DICOM or NIfTI studies"


class CohortChoice:
    """`rows` are the usable studies of the cohort in `path`, once it has been read.

    `uses` has a button's text for each label that a study of the DICOM database may get.
    """

    def __init__(self, name: str, uses: Mapping[str, str], changed: Callable[[], object]) -> None:
        self.rows: list[Row] = []
        self._changed = changed
        self._labels: dict[str, str] = {}  # of the studies chosen from the database
        self._found: Path | None = None  # the table with the user's corrections
        self._coming: Path | None = None
        self._scratch: Path | None = None
        self._numbers = itertools.count()
        self._path = controls.line_edit(name, _PLACEHOLDER, self._typed)
        self._reader = JobButton("Find studies", f"{name}Inspect", self._inspect, self._show)
        self._path.connect("returnPressed()", lambda: self._reader.run())
        self._database = DatabaseChoice(name, uses, self._chosen_from_database)
        self._mapping = SeriesMapping(name, self._corrected)
        self._table = tables.table(f"{name}Table")
        self._table.horizontalHeader().setStretchLastSection(True)
        tip = "With your corrections. Add labels and masks in a spreadsheet, then choose the table here."
        self._save = controls.button("Save as a cohort table…", f"{name}Save", self._save_table, tip)
        table = controls.button("Table…", f"{name}BrowseTable", self._browse_table)
        folder = controls.button("Folder…", f"{name}BrowseFolder", self._browse_folder)
        database = controls.button("DICOM database", f"{name}BrowseDatabase", self._browse_database)
        parts = (self._database.widget, self._reader.widget, self._table, self._mapping.widget, self._save)
        self.widget = controls.form(("Cohort", self._path), ("", controls.row(table, folder, database)), *parts)
        self._table.hide()
        self._save.hide()

    @property
    def path(self) -> Path:
        """A table or folder for the worker, which holds the user's corrections."""
        if not self._mapping.corrections:
            return self._source()
        if self._found is None:
            raise InputError("Your corrections are not applied yet. Wait until the studies are listed, or find them.")
        return self._found

    @property
    def sequences(self) -> list[str]:
        return [column for column in self._image_columns() if column != MASK]

    def cleanup(self) -> None:
        self._reader.cancel()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _source(self) -> Path:
        if self._labels:
            return dicom_database.write_cohort(self._labels, self._new_table())
        if not self._path.text.strip():
            raise InputError("Choose a cohort table, a folder or studies of the DICOM database first.")
        return Path(self._path.text.strip().strip('"')).expanduser().absolute()

    def _new_table(self) -> Path:
        """Earlier ones stay, as a running worker may need them."""
        self._scratch = self._scratch or process.private_folder()
        return self._scratch / f"cohort-{next(self._numbers)}.csv"

    def _image_columns(self) -> list[str]:
        def is_image(column: str, cell: str) -> bool:
            return column in SEQUENCE_KINDS or is_image_file(cell) or "#series=" in cell or "#uid=" in cell

        filled = {column for row in self.rows for column, cell in row.items() if cell and is_image(column, cell)}
        return [
            column for column in (self.rows[0] if self.rows else ()) if column in filled - {"id", CONTRAST_UNSTATED}
        ]

    def _typed(self) -> None:
        self._database.close()
        self._chosen_from_database({})

    def _chosen_from_database(self, labels: dict[str, str]) -> None:
        self._labels, self._found, self.rows = labels, None, []
        self._path.setPlaceholderText(f"{len(labels)} studies of the DICOM database" if labels else _PLACEHOLDER)
        self._reader.cancel()
        self._reader.clear()
        self._mapping.clear()
        self._table.hide()
        self._save.hide()
        self._changed()

    def _corrected(self) -> None:
        self._found = None
        self._reader.cancel()
        self._reader.run()

    def _browse_table(self) -> None:
        kinds = "Tables (*.csv *.tsv *.txt *.xlsx *.xlsm)"
        self._open(qt.QFileDialog.getOpenFileName(self.widget, "Open a cohort table", "", kinds))

    def _browse_folder(self) -> None:
        self._open(qt.QFileDialog.getExistingDirectory(self.widget, "Open a folder of studies"))

    def _browse_database(self) -> None:
        self._path.setText("")
        try:
            self._database.open()
        except InputError as error:
            self._reader.status.warn(str(error))

    def _open(self, path: str) -> None:
        if path:
            self._path.setText(path)
            self._reader.run()

    def _save_table(self) -> None:
        if name := qt.QFileDialog.getSaveFileName(self.widget, "Save the cohort table", "", "Tables (*.csv)"):
            table = Path(name if name.lower().endswith(".csv") else f"{name}.csv")
            self._reader.run(lambda: self._inspect(table))

    def _inspect(self, table: Path | None = None) -> Job | None:
        source, corrections = self._source(), self._mapping.corrections
        if not self._reader.packages_ready():
            return None
        self._coming = table or (self._new_table() if corrections else None)
        return inspection.inspect(source, self._coming, corrections)

    def _show(self, job: Job[Inspection]) -> None:
        found, problems = job.wait(), {failure.study or "": failure.message for failure in job.failures}
        self.rows, self._found = [row for row in found if row["id"] not in problems], self._coming
        columns = self._image_columns()
        chosen = {(row["id"], row["sequence"]): row["series"] for row in found.series if row["used"] == "yes"}
        titles = {dicom_database.id_of(study): self._database.titles[study] for study in self._labels}

        def study_cell(study: str) -> tuple[str, str]:
            return titles.get(study, study), study

        def image_cell(row: Row, column: str) -> tuple[str, str]:
            series = chosen.get((row["id"], column)) if "#" in row[column] else None
            return series or ("✓" if row[column] else "–"), row[column]

        lines = [[study_cell(study), *[("", "")] * len(columns), (text, text)] for study, text in problems.items()]
        lines += [[study_cell(row["id"]), *(image_cell(row, name) for name in columns), ("", "")] for row in self.rows]
        tables.fill(self._table, lines, ["Study", *columns, "Problem"])
        tables.fit_height(self._table, scrolls_sideways=True)
        self._table.show()
        self._mapping.show(found.series)
        self._save.show()
        self._reader.show_notices(except_in=SERIES_LIST_NOTICE)
        unusable = f", {len(problems)} unusable" if problems else ""
        self._reader.status.inform(f"{len(self.rows)} studies found{unusable}. Point at a cell to see its source.")
        self._changed()
