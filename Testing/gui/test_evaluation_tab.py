import csv
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PySide6 import QtCore, QtTest, QtWidgets

import SimpleBADLib
from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.gui.normal_ranges import readings_at
from SimpleBADLib.gui.scene import nodes, result
from Testing.gui.user import lesion_centre, scratch_files


@pytest.fixture(scope="module")
def cohort(demo_folder, tmp_path_factory):
    """The tumour's mask is drawn on its T2, and the head moved before the FLAIR."""
    table = tmp_path_factory.mktemp("test") / "test.csv"
    tumour, healthy = demo_folder / "cohort" / "tumour", demo_folder / "cohort" / "healthy"
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [
                ("id", "label", "T2", "FLAIR", "mask"),
                ("tumour", "pathological", *(tumour / f"{name}.nii.gz" for name in ("T2", "FLAIR", "mask"))),
                ("healthy", "healthy", healthy / "T2.nii.gz", "", ""),
                ("lost", "healthy", "gone.nii", "", ""),
            ]
        )
    return table


@pytest.fixture(scope="module")
def finished(cohort, demo_folder):
    out = cohort.with_name("finished")
    return SimpleBADLib.evaluate(cohort, out, model=demo_folder / "model", methods="bm,cm", draws=1000).folder


@pytest.fixture
def researcher(reader):
    """The model chosen for reading is offered here too."""
    reader["tabs"].setCurrentIndex(2)
    reader.settle()
    return reader


def opens(user, folder, monkeypatch):
    monkeypatch.setattr(QtWidgets.QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    user.click("evaluationOpen")


def double_clicks(user, study, column):
    table = user["evaluationStudies"]
    item = table.item(table.findItems(study, QtCore.Qt.MatchExactly)[0].row(), column)
    table.scrollToItem(item)
    for action in (QtTest.QTest.mouseClick, QtTest.QTest.mouseDClick):
        action(table.viewport(), QtCore.Qt.LeftButton, pos=table.visualItemRect(item).center())
    user.settle()


def green_points(user, point):
    pixels, positions = user.look(point)
    return positions[(pixels[..., 1] - pixels[..., 0] > 100) & (pixels[..., 1] - pixels[..., 2] > 60)]


def test_a_cancelled_evaluation_resumes_and_shows_the_figures_of_its_files(researcher, cohort, tmp_path):
    researcher["testCohort"].setText(str(cohort))
    researcher["evaluationFolder"].setText(str(tmp_path / "out"))
    researcher.click("evaluate")
    researcher.wait_until((tmp_path / "out" / "studies" / "tumour" / "cm.nii.gz").exists, 120)
    researcher.click("evaluate")
    assert researcher.reads("evaluateStatus") == "Cancelled." and not researcher["evaluationSummary"].isVisible()
    assert not scratch_files()
    written = (tmp_path / "out" / "studies" / "tumour" / "cm.nii.gz").stat().st_mtime_ns

    researcher.run("evaluate")
    assert researcher.reads("evaluateStatus") == "Evaluated 2 studies, 1 left out."
    assert (tmp_path / "out" / "studies" / "tumour" / "cm.nii.gz").stat().st_mtime_ns == written
    assert not list((tmp_path / "out").rglob(".*"))
    with (tmp_path / "out" / "summary.csv").open(encoding="utf-8") as file:
        expected = [f"{float(row['ap_voxel']):.3f}" for row in csv.DictReader(file)]
    summary = researcher["evaluationSummary"]
    assert [summary.item(0, column).text() for column in range(summary.columnCount())] == ["Voxel AP", *expected]
    assert "Covariance (CM), Projection (PM), Fused: Undetermined" in researcher.reads("evaluationVerdicts")
    assert "Left out lost" in researcher.reads("evaluationNotes")
    boxes = researcher["evaluationPlot"].pixmap().toImage()
    researcher.pick("evaluationPlots", "ROC")
    assert boxes.width() > 400 and researcher["evaluationPlot"].pixmap().toImage() != boxes


def test_a_double_click_shows_the_map_and_the_lesion_on_the_tumour(researcher, finished, demo_folder, monkeypatch):
    opens(researcher, finished, monkeypatch)
    researcher["evaluationStudies"].sortByColumn(0, QtCore.Qt.AscendingOrder)
    double_clicks(researcher, "tumour", column=2)
    centre = lesion_centre(demo_folder / "cohort" / "tumour")
    assert researcher.result.method == "bm" and "tumour" in researcher.reads("evaluationStudyStatus")
    assert abs(researcher.host.views["Red"].node.GetSliceOffset() - centre[2]) < 8
    assert researcher.colour_at(centre) > 0.5 > researcher.colour_at(centre * (-1, 1, 1))
    assert np.linalg.norm(green_points(researcher, centre).mean(axis=0) - centre) < 3


def test_a_study_in_a_4d_file_is_shown_through_the_worker(researcher, finished, demo_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(finished, tmp_path / "moved") / "studies" / "tumour"
    record = StudyRecord.load(folder)
    scan = sitk.ReadImage(record.sequences["FLAIR"])
    sitk.WriteImage(sitk.JoinSeries([scan * 0, scan]), tmp_path / "both.nii")
    (tmp_path / "both.bval").write_text("0 1000")
    record.sequences["FLAIR"] = f"{tmp_path / 'both.nii'}#b=1000"
    record.save(folder)
    opens(researcher, tmp_path / "moved", monkeypatch)
    double_clicks(researcher, "tumour", column=2)
    centre = lesion_centre(demo_folder / "cohort" / "tumour")
    assert researcher.colour_at(centre) > 0.5 > researcher.colour_at(centre * (-1, 1, 1))
    assert readings_at(researcher.result, centre)["FLAIR"].value > 0
    assert researcher.result.exam.title == "tumour" and not scratch_files()

    (tmp_path / "both.nii").unlink()
    double_clicks(researcher, "tumour", column=2)
    assert "both.nii does not exist" in researcher.reads("evaluationStudyStatus")


def test_one_studys_lesion_is_never_drawn_on_another(researcher, finished, demo_folder, monkeypatch):
    centre = lesion_centre(demo_folder / "cohort" / "tumour")
    opens(researcher, finished, monkeypatch)
    double_clicks(researcher, "tumour", column=0)
    own = researcher.load(demo_folder / "cohort" / "motion", ["T2"])
    assert len(green_points(researcher, centre)) == 0

    double_clicks(researcher, "healthy", column=0)
    assert [shown.record.id for shown in result.all_results()] == ["healthy"]
    assert not nodes.with_role("vtkMRMLSegmentationNode", "lesion")
    assert not slicer.mrmlScene.GetFirstNodeByName("tumour T2") and slicer.mrmlScene.IsNodePresent(own["T2"])


def test_what_is_missing_is_said_before_any_work(researcher, cohort, tmp_path, monkeypatch):
    researcher["testCohort"].setText(str(cohort))
    researcher.click("evaluate")
    assert "where to save" in researcher.reads("evaluateStatus")
    researcher["evaluationFolder"].setText(str(tmp_path))
    researcher["evaluationMaps"].setText("mine")
    researcher.click("evaluate")
    assert "NAME=FOLDER" in researcher.reads("evaluateStatus")
    opens(researcher, tmp_path, monkeypatch)
    assert "evaluation.json does not exist" in researcher.reads("evaluateStatus")


def test_a_script_evaluates_its_own_maps_with_relative_paths(user, cohort, finished, monkeypatch):
    monkeypatch.chdir(cohort.parent)
    job = user.logic.evaluate("test.csv", None, "own", maps={"cm": "finished/studies"}, spacing=2)
    evaluation = job.wait()
    assert list(evaluation.record.rows) == ["fused", "cm", "intensity"]
    assert [item.study for item in job.failures] == ["lost"]
    expected = type(evaluation).load(finished).record.summary["cm"]["ap_whole_image"].value
    assert evaluation.record.summary["cm"]["ap_whole_image"].value == pytest.approx(expected, abs=0.005)
