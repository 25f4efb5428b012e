"""findings.csv: one row per finding."""

import csv
import io
import math
from collections.abc import Collection, Iterable
from pathlib import Path

from ..core.study_record import Finding
from ..io.cohorts.tables import as_text_cell
from .remarks import Remarks

_PLAIN = ("number", "side", "region", "strength", "healthy_rate", "volume_ml", "diameter_mm")
_DESCRIPTION = ("pattern", "location", "enhancing_ml", "axial_mm", "change", "prior_volume_ml")


def finding_rows(
    findings: Iterable[Finding], sequences: Collection[str], remarks: Remarks | None = None
) -> list[list[object]]:
    """The header, and a row for each."""
    said = {"review": remarks.verdicts, "name": remarks.names, "comment": remarks.comments} if remarks else {}
    header = [*_PLAIN, *(f"{space}_{axis}" for space in ("mni", "ras") for axis in "xyz")]
    rows: list[list[object]] = [[*header, *(f"{name}_sd" for name in sequences), *_DESCRIPTION, *said]]
    for finding in findings:
        row = [*(getattr(finding, name) for name in _PLAIN), *finding.peak_mni, *finding.peak_ras]
        row += [finding.deviations.get(name) for name in sequences]
        row += [getattr(finding, name) for name in _DESCRIPTION]
        rows.append([*row, *(texts.get(finding.number) for texts in said.values())])
    return rows


def table_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text_cell(value)
    return "" if isinstance(value, float) and math.isnan(value) else value


def write_findings_table(
    path: Path, findings: Iterable[Finding], sequences: Collection[str], remarks: Remarks | None = None
) -> None:
    path.write_bytes(table_text(finding_rows(findings, sequences, remarks)).encode())
