"""Runs `inspect` on a cohort, and reads what it wrote."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

from ...core.series_choice import series_list_of
from .job import Job

Row = dict[str, str]


class Inspection(list[Row]):
    """The rows of the cohort table. `series` has those of the list of series, unless a table named them all."""

    def __init__(self, table: Path) -> None:
        super().__init__(_rows(table))
        self.series = _rows(series_list_of(table)) if series_list_of(table).exists() else []


def _rows(table: Path) -> list[Row]:
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t" if table.suffix.lower() == ".tsv" else ",")
        # The apostrophe only keeps a spreadsheet from running the cell.
        return [{title: re.sub(r"^'(?=[=+\-@])", "", cell) for title, cell in row.items()} for row in rows]


def inspect(cohort: Path, table: Path | None = None, assign: Mapping[str, str] | None = None) -> Job[Inspection]:
    """Paths are absolute. `table` is a CSV file to keep."""

    def target(scratch: Path) -> Path:
        return table or scratch / "cohort.csv"

    flags = [f"--assign={name}={sequence}" for name, sequence in (assign or {}).items()]
    return Job(
        lambda scratch: ["inspect", str(cohort), f"--out={target(scratch)}", *flags],
        lambda scratch: Inspection(target(scratch)),
    )
