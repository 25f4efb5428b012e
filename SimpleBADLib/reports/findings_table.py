"""findings.csv: one row per finding."""

import csv
import math
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ..core.study_record import Finding
from ..io.cohorts.tables import as_text_cell

_PLAIN = ("number", "side", "region", "strength", "healthy_rate", "volume_ml", "diameter_mm")


def write_findings_table(
    path: Path, findings: Iterable[Finding], sequences: Collection[str], verdicts: Mapping[int, str] | None = None
) -> None:
    columns = [*_PLAIN, *(f"{space}_{axis}" for space in ("mni", "ras") for axis in "xyz")]
    columns += [as_text_cell(f"{name}_sd") for name in sequences] + ([] if verdicts is None else ["review"])
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for finding in findings:
            row = [*(getattr(finding, name) for name in _PLAIN), *finding.peak_mni, *finding.peak_ras]
            row += [finding.deviations.get(name) for name in sequences]
            row += [] if verdicts is None else [verdicts[finding.number]]
            writer.writerow("" if isinstance(cell, float) and math.isnan(cell) else cell for cell in row)
