"""The audit's controls, from generated scans to the verdict."""

from dataclasses import replace

import numpy as np
import pytest

from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from Testing.benchmarks.evaluation_cohorts import Auditor


@pytest.fixture(scope="module")
def audit_of(demo_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("controls")
    auditor = Auditor(demo_folder / "model", folder / "out", ["bm", "cm"])
    healthy = auditor.measure([make_study(seed, sequences=["T2"]).write(folder / str(seed)) for seed in range(8)])
    lesions = [Condition((Blob("oedema", (30.0 * (-1) ** n, 10.0 * n - 40, 26.0), 14 + n),)) for n in range(8)]
    patients = [make_study(8 + number, lesion, ["T2"]) for number, lesion in enumerate(lesions)]

    def run(name, look):
        changed = [replace(study, images={"T2": (look(study.images["T2"][0]), study.mask_grid)}) for study in patients]
        studies = [study.write(folder / f"{name}{number}") for number, study in enumerate(changed)]
        return auditor.audit(healthy + auditor.measure(studies))

    return run


def test_lesions_alone_raise_the_scores_but_not_the_alarm(audit_of):
    result = audit_of("plain", lambda values: values)
    assert result.evidence["cm"].with_lesion.auc > 0.8
    assert result.verdicts == {"bm": "no_evidence", "cm": "no_evidence"}


def test_patients_from_another_scanner_are_confounded(audit_of):
    result = audit_of("gamma", lambda values: values.astype(np.float32) ** 1.3)
    assert result.verdicts == {"bm": "confounded", "cm": "confounded"}
    assert "T2 contrast" in result.evidence["bm"].explanation
