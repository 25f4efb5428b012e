"""Stored results: opening them, and saving the review into them."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PySide6 import QtCore, QtWidgets

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.review import Review
from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.gui.scene import nodes, volume_files
from SimpleBADLib.gui.worker import job, stored_results
from SimpleBADLib.io.scans import read_scan
from Testing.findings.known_result import a_head, centre_in, centre_of
from Testing.gui.stored import FOUND, in_world, write_stored
from Testing.io.dicom_files import classic, save


def opens(user, folder, monkeypatch):
    monkeypatch.setattr(QtWidgets.QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    user.click("openResult")


def test_a_cohort_is_worked_through_and_each_review_is_saved_as_it_is_made(user, stored, monkeypatch):
    second, third = (shutil.copytree(stored, stored.with_name(name)) for name in ("second", "third"))
    (third / "fused.nii.gz").unlink()
    opens(user, stored.parent, monkeypatch)
    assert user["worklist"].currentText().split() == ["1/3", "first"] and not user["previousStudy"].isEnabled()
    user.press(QtCore.Qt.Key_A)
    assert Review.load(stored).accepted == [1] and not job._running
    worklist = user.host.widget.panel.review.worklist
    user.wait_until(lambda: not worklist.is_reading_ahead, 20)
    user.click("nextStudy")
    assert user.result.exam.title == "second" and user.column("✔") == ["", ""] and len(nodes.scans()) == 2
    user.press(QtCore.Qt.Key_X)
    user.click("nextStudy")
    assert "third is not shown" in user.reads("openResultStatus") and user["study"].currentText() == "second"
    user.pick("worklist", "first")
    assert user.column("✔") == ["✔", ""] and user.result.chosen == 2 and Review.load(second).rejected == [1]


def test_a_review_that_somebody_else_saved_is_not_overwritten(user, findings, stored):
    Review([2]).save(stored)
    user.press(QtCore.Qt.Key_X)
    assert "changed elsewhere" in user.reads("findingsProblem") and Review.load(stored) == Review([2])
    assert "Not saved" in user.reads("findingsSummary") and findings.result.chosen == 2
    user.logic.openResult(shutil.copytree(stored, stored.with_name("second")))
    assert findings.review.rejected == [1]  # it stays in the scene, where alone it is


@pytest.mark.parametrize("cause", ["no longer the T2", "has moved"])
def test_a_result_is_not_laid_over_a_scan_that_was_replaced_or_moved(user, stored, tmp_path, cause):
    record = StudyRecord.load(stored)
    image = sitk.ReadImage(record.sequences["T2"])
    if cause == "has moved":
        image.SetOrigin(np.add(image.GetOrigin(), 2))
    else:
        image[40, 40, 40] += 1
    sitk.WriteImage(image, tmp_path / "T2.nii.gz")
    record.sequences["T2"] = str(tmp_path / "T2.nii.gz")
    record.save(stored)
    with pytest.raises(InputError, match=cause):
        user.logic.openResult(stored)
    assert not nodes.scans()


def test_the_panel_and_the_engine_agree_on_a_fingerprint_in_any_order_of_axes(host, tmp_path):
    random = np.random.default_rng(0)
    for _ in range(8):
        image = sitk.GetImageFromArray(random.integers(1, 99, (12, 13, 14)).astype(np.int16))
        image.SetDirection((np.eye(3)[random.permutation(3)] * random.choice((-1, 1), 3)).ravel())
        sitk.WriteImage(image, tmp_path / "scan.nii")
        scan = volume_files.read_detached(tmp_path / "scan.nii", slicer.vtkMRMLScalarVolumeNode())
        (voxels, to_lps), expected = stored_results._in_lps_order(scan), read_scan(tmp_path / "scan.nii")
        assert stored_results._fingerprint(voxels) == expected.fingerprint
        assert np.allclose(to_lps, expected.grid.to_world, atol=1e-3)


def test_a_dicom_result_in_the_templates_space_opens_on_its_scan_and_exports_a_seg(user, tmp_path):
    save(tmp_path / "dicom", classic("T2", 2, *a_head().images["T2"], FrameOfReferenceUID="1.2.3"))
    result = user.logic.openResult(write_stored(tmp_path / "result", {"T2": tmp_path / "dicom"}, space="template"))
    user.click("showMap")
    assert user.colour_at(in_world(FOUND[0][0])) > 0.8 and user["dicomSeg"].isChecked()
    user.logic.findings(result).decide(1, "accepted")
    assert (user.logic.export(result, tmp_path / "out").wait() / "segmentation.dcm").exists()
    without_dicom = user.logic.export(result, tmp_path / "plain", dicom=False).wait()
    assert np.allclose(centre_in(without_dicom / "segmentation.nii.gz", 1), centre_of(1), atol=0.7)
