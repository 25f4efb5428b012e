"""The paper's statistics from its published tables, and the audit's verdicts on ixi/test.csv."""

import csv
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import SimpleBADLib
from SimpleBADLib.evaluation.audit import audit_covariates
from SimpleBADLib.evaluation.comparisons import Family, compare
from SimpleBADLib.io.cohorts.tables import read_table

from .evaluation_cohorts import LOOKS, Auditor, brain_of, with_look
from .timing import table

TABLE_2 = {"bm": (0.192, 0.867), "cm": (0.235, 0.904), "pm": (0.197, 0.868), "ae": (0.208, 0.876)}
P_VALUES = {"ap bm cm": 4e-4, "ap bm ae": 7e-4, "auc bm cm": 2e-8, "auc cm pm": 3e-6, "auc cm ae": 4e-5}


def _rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _paper(folder):
    pairs, studies = _rows(folder / "pairs.csv"), _rows(folder / "covariates.csv")
    values = {
        measure: {name: np.array([float(row[measure]) for row in pairs if row["method"] == name]) for name in TABLE_2}
        for measure in ("ap", "auc")
    }
    tests = compare(list(TABLE_2), [Family.paired(*item) for item in values.items()])
    p = {f"{test.measure} {test.first} {test.second}": test.p for test in tests}
    age, scanner = audit_covariates(studies, np.array([row.pop("label") == "pathological" for row in studies]))
    figures = [
        *(
            (f"Voxel {measure} {name}".upper(), published[index], values[measure][name].mean())
            for name, published in TABLE_2.items()
            for index, measure in enumerate(values)
        ),
        *((f"p, {name.upper()}", published, p[name]) for name, published in P_VALUES.items()),
        ("Age alone, AUC", 0.680, age.auc),
        ("Age alone, AP", 0.704, age.ap),
        ("Scanner, Fisher's p", 0.012, scanner.p),
    ]
    table("The paper's statistics", ("", "target", "ours"), figures)


def _line(name, result, target):
    aucs = " / ".join(f"{checks.rescored.auc:.2f}" for checks in result.evidence.values())
    differing = [f"{found.name[3:]} {found.auc:.2f}" for found in result.appearance if found.flagged]
    return name, " / ".join(result.verdicts.values()), target, aucs, ", ".join(differing) or "none"


def run(data: Path) -> None:
    _paper(data / "paper")
    studies = read_table(data / "ixi" / "test.csv").studies
    patients, rng = [study for study in studies if study.mask], np.random.default_rng(0)
    gliomas = [
        replace(study, images={"T1": study.images["T1"]}) for study in read_table(data / "lgg" / "test.csv").studies
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        auditor = Auditor(
            SimpleBADLib.train(data / "ixi" / "train.csv", folder / "model", spacing=2).folder, folder / "out"
        )
        healthy = auditor.measure([study for study in studies if not study.mask])

        def verdicts(name, group, target="confounded"):
            return _line(name, auditor.audit(healthy + auditor.measure(group)), target)

        lines = [verdicts("as they are", patients, "no_evidence")]
        for look in LOOKS:
            lines.append(verdicts(look, [with_look(study, brain_of(study), look, folder, rng) for study in patients]))
        lines.append(verdicts("the T1 of lgg/test.csv", gliomas))
    header = (
        "Pathological half",
        "BM / CM / PM / fused",
        "target",
        "AUC without the lesions",
        "Features that differ (AUC)",
    )
    table("The audit on ixi/test.csv, at 2 mm", header, lines)
