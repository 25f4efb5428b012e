"""How often the audit flags cohorts whose truth is known, made from ixi/train.csv alone."""

import tempfile
from pathlib import Path

import numpy as np

import SimpleBADLib
from SimpleBADLib.io.cohorts.tables import read_table, write_table

from .evaluation_cohorts import LOOKS, Auditor, brain_of, with_lesion, with_look
from .timing import table

ON_REQUEST = True
SPLITS = 20
HEADS = 40


def _line(name, healthy, patients, auditor):
    """Each split makes half of the heads healthy and the others pathological."""
    results = []
    for seed in range(SPLITS):
        first, second = np.array_split(np.random.default_rng(seed).permutation(min(len(healthy), len(patients))), 2)
        results.append(auditor.audit([healthy[index] for index in first] + [patients[index] for index in second]))
    flagged = [
        sum(result.verdicts[method] == "confounded" for result in results) for method in auditor.plan.pipeline.methods
    ]
    checks = [result.evidence["cm"] for result in results]
    aucs = np.mean([[own.with_lesion.auc, own.without_lesion.auc, own.rescored.auc] for own in checks], 0)
    return name, " / ".join(map(str, flagged)), sum(own.rescored.flagged for own in checks), *aucs.round(2).tolist()


def run(data: Path) -> None:
    studies, rng = read_table(data / "ixi" / "train.csv").studies, np.random.default_rng(0)
    heads = [(study, brain_of(study)) for study in studies[-HEADS:]]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_table(studies[:-HEADS], folder / "train.csv")
        auditor = Auditor(SimpleBADLib.train(folder / "train.csv", folder / "model", spacing=2).folder, folder / "out")
        plain = [with_lesion(study, brain, 0, folder, rng) for study, brain in heads]
        groups = {
            "lesions only": plain,
            "with 5 mm of mass effect": [with_lesion(*head, 5, folder, rng) for head in heads],
        }
        for look in LOOKS:
            groups[look] = [
                with_look(study, brain, look, folder, rng) for study, (_, brain) in zip(plain, heads, strict=True)
            ]
        healthy = auditor.measure(studies[-HEADS:])
        lines = [_line(name, healthy, auditor.measure(group), auditor) for name, group in groups.items()]
    header = (
        "Pathological half",
        "Flagged: BM / CM / PM / fused",
        "CM by its score alone",
        "CM's AUC",
        "masked",
        "rescored",
    )
    table(f"The audit's controls: {SPLITS} splits of {HEADS} heads", header, lines)
