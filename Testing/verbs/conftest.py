import pytest
import SimpleITK as sitk

import SimpleBADLib
from SimpleBADLib.cli import main
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.io.cohorts.tables import write_table


@pytest.fixture(scope="session")
def a_small_cohort(made_once):
    """Six healthy T1 studies in a folder, which also holds their table, cohort.csv."""

    def make(folder):
        studies = [make_study(seed, sequences=["T1"]).write(folder / f"patient-{seed}") for seed in range(6)]
        write_table(studies, folder / "cohort.csv")

    return made_once("small-cohort", make)


@pytest.fixture(scope="session")
def a_small_model(a_small_cohort, made_once):
    return made_once("small", lambda folder: SimpleBADLib.train(a_small_cohort, folder / "model", spacing=2)) / "model"


@pytest.fixture(scope="session")
def a_test_table(tmp_path_factory):
    """A patient, whose id looks like a formula, and a healthy study, both unknown to the small model."""
    folder = tmp_path_factory.mktemp("test")
    cases = {"=1&2": CONDITIONS["tumour"], "healthy": CONDITIONS["healthy"]}
    studies = [make_study(seed, cases[name], ["T1"]).write(folder / name) for seed, name in enumerate(cases, 10)]
    write_table(studies, folder / "test.csv")
    return folder / "test.csv"


@pytest.fixture
def simplebad(capsys):
    """Runs the command line, and gives its exit status and standard error."""

    def run(*arguments):
        status = main([*map(str, arguments), "--progress", "none"])
        return status, capsys.readouterr().err

    return run


@pytest.fixture(scope="session")
def voxels_of():
    return lambda path: sitk.GetArrayFromImage(sitk.ReadImage(path))
