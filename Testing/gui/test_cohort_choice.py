import pytest
import slicer
from PySide6 import QtWidgets

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.gui.logic import Logic
from SimpleBADLib.io.cohorts.selection import select
from Testing.gui.user import scratch_files
from Testing.host.dicom_database import DicomDatabase
from Testing.io.dicom_files import classic, save


@pytest.fixture
def exports(tmp_path, monkeypatch):
    """One folder of three patients, linked into the database."""
    series = [
        classic(description, number, study=name, PatientID=name, PatientName=f"<b>{name}</b>")
        for name in ("Ada", "Ben", "Cy")
        for number, description in enumerate(("t1_se", "t2_tse", "=special"), 1)
    ]
    monkeypatch.setattr(slicer, "dicomDatabase", DicomDatabase(save(tmp_path / "export", *series)))
    return tmp_path / "export"


def cells(table):
    return [
        [table.item(row, column).text() for column in range(table.columnCount())] for row in range(table.rowCount())
    ]


def test_studies_of_the_database_are_listed_corrected_once_and_saved(user, exports, tmp_path, monkeypatch):
    user["tabs"].setCurrentIndex(1)
    user.click("cohortBrowseDatabase")
    user["cohortDatabase"].selectAll()
    user.click("cohortUseHealthy")
    user["cohortDatabase"].selectRow(1)
    user.click("cohortRemove")
    user.run("cohortInspect")
    assert cells(user["cohortTable"]) == [
        [f"<b>{name}</b>, 2024-03-01", "1: t1_se", "2: t2_tse", ""] for name in ("Ada", "Cy")
    ]
    assert cells(user["cohortSeries"])[0] == ["=special", "–", "0 of 2"]

    user["cohortSeries"].selectRow(0)
    assert "cannot be told" in user.reads("cohortRemark")
    user.pick("cohortSequence", "FLAIR")
    user.finish("cohortInspect")
    assert cells(user["cohortSeries"])[0] == ["=special", "FLAIR", "2 of 2"]

    trained_on = []

    def train(logic, cohort, model, **choices):
        trained_on.append(select(cohort).studies)
        raise InputError("These few voxels are no head.")

    monkeypatch.setattr(Logic, "train", train)
    user["modelFolder"].setText(str(tmp_path / "model"))
    user.click("train")
    monkeypatch.setattr(QtWidgets.QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "saved"), ""))
    user.click("cohortSave")
    user.finish("cohortInspect")
    for studies in (*trained_on, select(tmp_path / "saved.csv").studies):
        assert [(list(study.images), study.label) for study in studies] == [(["T1", "T2", "FLAIR"], "healthy")] * 2
    assert trained_on and "Ada" not in (tmp_path / "saved.csv").read_text()
    user.host.close_panel()
    assert not scratch_files()


def test_a_test_cohort_from_the_database_has_both_labels(user, exports):
    tab = user.host.widget.panel.evaluation
    user["tabs"].setCurrentIndex(2)
    user.click("testCohortBrowseDatabase")
    for row, button in enumerate(("testCohortUseHealthy", "testCohortUsePathological")):
        user["testCohortDatabase"].selectRow(row)
        user.click(button)
    studies = select(tab._cohort.path).studies
    assert [(study.label, list(study.images)) for study in studies] == [
        (label, ["T1", "T2"]) for label in ("healthy", "pathological")
    ]


def test_a_script_makes_a_cohort_of_the_database_and_corrects_its_series(user, exports, tmp_path):
    chosen = [study for study, title in user.logic.databaseStudies().items() if "Ben" not in title]
    table = user.logic.databaseCohort(dict.fromkeys(chosen, "healthy"), tmp_path / "chosen.csv")
    found = user.logic.inspect(table, tmp_path / "found.csv", assign={"=special": "FLAIR"}).wait()
    assert [(row["label"], row["FLAIR"].rpartition("#")[2][:4]) for row in found] == [("healthy", "uid=")] * 2
    assert len(found.series) == 6 and (tmp_path / "found.csv").exists()
    for labels, message in (({chosen[0]: ""}, "already exists"), ({"1.2.3": ""}, "no study 1.2.3")):
        with pytest.raises(InputError, match=message):
            user.logic.databaseCohort(labels, table)


def test_a_missing_database_is_explained(user, monkeypatch):
    monkeypatch.setattr(slicer, "dicomDatabase", None)
    user["tabs"].setCurrentIndex(1)
    user.click("cohortBrowseDatabase")
    assert "DICOM module" in user.reads("cohortInspectStatus")
