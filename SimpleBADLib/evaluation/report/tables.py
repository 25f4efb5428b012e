"""An evaluation's CSV files. An empty cell could not be computed."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path

from ...core.evaluation_record import (
    MEASURE_TITLES,
    SUMMARY_FILE,
    Audit,
    Estimate,
    EvaluationRecord,
    OperatingPoint,
    Separation,
)
from ...io.cohorts.tables import as_text_cell
from ..cohort import SENSITIVITY_MEASURES, CohortMeasures, Pair
from ..comparisons import Comparison
from ..study_measures import RowMeasures

TABLES = (
    SUMMARY_FILE,
    "studies.csv",
    "pairs.csv",
    "lesions.csv",
    "comparisons.csv",
    "covariates.csv",
    "failures.csv",
    "thresholds.csv",
)

_OF_STUDY = ("id", "label", "voxels", "lesion_voxels", "mask_ml", "whole_image_prevalence", "mask_on", "intensity_of")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.8g}" if math.isfinite(value) else ""
    return "" if value is None else as_text_cell(value) if isinstance(value, str) else str(value)


def _write(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *([_cell(row.get(name)) for name in columns] for row in rows)])


def _columns(kind: type) -> list[str]:
    return [entry.name for entry in fields(kind)]


def _summary_row(estimates: Mapping[str, Estimate]) -> dict[str, object]:
    return {
        measure if part == "value" else f"{measure}_{part}": value
        for measure, estimate in estimates.items()
        for part, value in asdict(estimate).items()
    }


def write_tables(folder: Path, record: EvaluationRecord, cohort: CohortMeasures, audit: Audit) -> None:
    summary, studies, pairs, lesions, comparisons, covariates, failures, thresholds = (folder / name for name in TABLES)
    measures, where = [*MEASURE_TITLES, *SENSITIVITY_MEASURES], {"region": record.region, "spacing_mm": record.spacing}
    details = [
        f"{measure}_{part}"
        for measure in measures
        for part in ("low", "high", "studies", *(["prevalence"] if measure.startswith("ap_") else []))
    ]
    _write(
        summary,
        ["method", *measures, "verdict", *where, *details],
        (
            {"method": row, "verdict": audit.verdicts.get(row)} | where | _summary_row(own)
            for row, own in record.summary.items()
        ),
    )
    _write(
        studies,
        [
            *_OF_STUDY[:2],
            "method",
            *(name for name in _columns(RowMeasures) if name != "matches"),
            *_OF_STUDY[2:],
            *where,
        ],
        (
            vars(study) | vars(own) | where | {"method": row}
            for study in cohort.studies
            for row, own in study.rows.items()
        ),
    )
    _write(pairs, ["pair", *_columns(Pair)[1:]], (vars(pair) | {"pair": pair.number} for pair in cohort.pairs))
    _write(
        lesions,
        ["id", "lesion", "volume_ml", "method", "found"],
        (
            {"id": study.id, "lesion": number, "volume_ml": volume, "method": row, "found": int(found)}
            for study in cohort.studies
            for row, own in study.rows.items()
            for number, (volume, found) in enumerate(
                zip(study.lesion_volumes_ml, own.matches.found(own.threshold), strict=False), 1
            )
        ),
    )
    _write(comparisons, [*_columns(Comparison), "mark"], (vars(c) | {"mark": c.mark} for c in cohort.comparisons))
    points = (vars(point) | {"method": row} for row, curve in record.operating_points.items() for point in curve)
    _write(thresholds, ["method", *_columns(OperatingPoint)], points)
    _write(covariates, _columns(Separation), map(vars, audit.covariates))
    _write(failures, ["id", "reason"], ({"id": name, "reason": reason} for name, reason in record.failures.items()))
