"""Writes an evaluation: its tables, figures, documents and one self-contained HTML report."""

import base64
import math
from dataclasses import dataclass
from pathlib import Path

from ...core import evaluation_record
from ...core.evaluation_record import AUDIT_FILE, INTENSITY, REPORT_FILE, STUDIES_FOLDER, Audit, EvaluationRecord
from ...io.study import HEALTHY
from ...reports.pages import render
from ..audit import LesionFree
from ..cohort import SENSITIVITY_MEASURES, CohortMeasures
from ..lesions import SIZE_CLASSES, SMALLEST_MM3, size_class
from .case import CASE_PICTURE
from .figures import FIGURE_TITLES, figures
from .tables import TABLES, write_tables

_FIGURES_FOLDER = "figures"
_CASES = 3

OUTPUTS = (*TABLES, AUDIT_FILE, REPORT_FILE, _FIGURES_FOLDER)


@dataclass(frozen=True)
class _Case:
    heading: str
    picture: str


def _embedded(path: Path) -> str:
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


def write_evaluation(
    folder: Path, out: Path, record: EvaluationRecord, cohort: CohortMeasures, audit: Audit, free: LesionFree
) -> None:
    """Writes into `folder`. The studies' folders are in `out` already."""
    write_tables(folder, record, cohort, audit)
    (folder / _FIGURES_FOLDER).mkdir()
    pictures = {}
    for name, figure in figures(cohort, free):
        record.figures[FIGURE_TITLES[name]] = file = f"{_FIGURES_FOLDER}/{name}.png"
        figure.savefig(folder / file)
        pictures[name] = _embedded(folder / file)
    sizes = [size_class(volume) for study in cohort.studies for volume in study.lesion_volumes_ml]
    page = render(
        "evaluation.html",
        record=record,
        cohort=cohort,
        audit=audit,
        pictures=pictures,
        cases=_cases(record, out),
        measure_titles=evaluation_record.MEASURE_TITLES,
        verdict_titles=evaluation_record.VERDICT_TITLES,
        size_titles={
            measure: (f"{low:g} to {high:g}" if high < math.inf else f"Over {low:g}") + f" ml ({sizes.count(size)})"
            for measure, (size, (low, high)) in zip(SENSITIVITY_MEASURES, SIZE_CLASSES.items(), strict=True)
        },
        smallest_finding=SMALLEST_MM3,
    )
    (folder / REPORT_FILE).write_text(page, encoding="utf-8")
    audit.save(folder)
    record.save(folder)


def _cases(record: EvaluationRecord, out: Path) -> list[_Case]:
    """The best and the worst patients of the method with the highest AP, and its highest-scoring healthy study."""
    aps = {row: own["ap_per_study"].value if "ap_per_study" in own else 0 for row, own in record.summary.items()}
    row = max(aps, key=lambda row: (row != INTENSITY, aps[row]))
    ranked = sorted((study for study in record.studies if row in study.ap), key=lambda study: -study.ap[row])
    best = ranked[: min(_CASES, (len(ranked) + 1) // 2)]
    worst = ranked[len(best) :][-_CASES:]
    headings = {study.id: f"Best: {study.id}, AP {study.ap[row]:.3f}" for study in best}
    headings |= {study.id: f"Worst: {study.id}, AP {study.ap[row]:.3f}" for study in reversed(worst)}
    if healthy := [study for study in record.studies if study.label == HEALTHY and row in study.scores]:
        highest = max(healthy, key=lambda study: study.scores[row])
        headings[highest.id] = f"Highest healthy: {highest.id}, score {highest.scores[row]:.3g}"
    return [
        _Case(f"{heading} under {record.rows[row]}", _embedded(out / STUDIES_FOLDER / study_id / CASE_PICTURE))
        for study_id, heading in headings.items()
    ]
