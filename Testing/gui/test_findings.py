import csv

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PySide6 import QtCore, QtGui, QtTest, QtWidgets

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.notices import SHIFT, Notice
from SimpleBADLib.gui.scene import drawings, geometry, nodes, outlines, segments, views
from SimpleBADLib.gui.scene.result_loading import load_result
from Testing.findings.known_result import EXPECTED, SPREAD, a_head, centre_in, centre_of, write_result
from Testing.gui.user import a_transform, pose
from Testing.host.dicom_database import DicomDatabase
from Testing.io.dicom_files import classic, save

TO_RAS = (-1, -1, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("known") / "patient"
    write_result(
        folder / "result", a_head().write(folder).images, notices=[Notice("swap", SHIFT, "FLAIR looks like T1.")]
    )
    return folder


@pytest.fixture
def scans(user, folder):
    volumes = user.load(folder, ("T2", "FLAIR"))
    user.logic.show(load_result(folder / "result", volumes))
    user.settle()
    return volumes


def cells(table, column):
    return [table.item(row, column).text() for row in range(table.rowCount())]


def is_at(user, point):
    planes = [
        slicer.util.arrayFromVTKMatrix(user.host.views[name].node.GetSliceToRAS())
        for name in ("Yellow", "Green", "Red")
    ]
    return np.allclose([(point - plane[:3, 3]) @ plane[:3, 2] for plane in planes], 0, atol=0.1)


def hover(user, point):
    views.crosshair().SetCursorPositionXYZ(in_view(user, point), user.host.views["Red"].node)
    user.settle()


def in_view(user, point):
    views.jump_to(point)
    to_world = slicer.util.arrayFromVTKMatrix(user.host.views["Red"].node.GetXYToRAS())
    return geometry.transform_points(np.linalg.inv(to_world), point).tolist()


def test_the_first_finding_is_chosen_under_the_shifts_and_no_text_names_a_missing_map(user, scans):
    assert is_at(user, centre_of(1) * TO_RAS) and user.colour_at(centre_of(1) * TO_RAS) == 0
    assert cells(user["findingsTable"], 1)[1].startswith("Left frontal WM")
    shifts, table = (user[name].mapToGlobal(QtCore.QPoint()).y() for name in ("shifts", "findingsTable"))
    assert "FLAIR looks like T1." in user.reads("shifts") and shifts < table
    assert (
        "orbits and scalp" in user["findingsSummary"].toolTip()
        and "other maps" not in user["findingsSummary"].toolTip()
    )
    user.press(QtCore.Qt.Key_O)
    assert user.colour_at(centre_of(1) * TO_RAS) > 0.8


def test_clicks_and_keys_go_through_the_findings_and_judge_them(user, scans):
    table = user["findingsTable"]
    user.press(QtCore.Qt.Key_A)
    assert user.column("✔") == ["✔", "", ""] and is_at(user, centre_of(2) * TO_RAS)
    QtTest.QTest.mouseClick(table.viewport(), QtCore.Qt.LeftButton, pos=table.visualItemRect(table.item(2, 1)).center())
    assert is_at(user, centre_of(3) * TO_RAS)
    assert np.allclose(views.crosshair().GetCrosshairRAS(), centre_of(3) * TO_RAS, atol=0.1)
    for key in "PXNAA":  # the second verdict on the first finding takes the first one back
        user.press(getattr(QtCore.Qt, f"Key_{key}"))
    assert user.column("✔") == ["✔", "✘", ""] and "1 accepted, 1 rejected, 1 to review" in user.reads("findingsSummary")


def test_the_cursor_reads_each_sequence_against_its_range_but_not_over_another_study(user, scans, folder):
    hover(user, centre_of(1) * TO_RAS)
    table = user["cursorValues"]
    for row, name in enumerate(EXPECTED):
        image = sitk.ReadImage(folder / f"{name}.nii.gz")
        value = image[image.TransformPhysicalPointToIndex(centre_of(1, name).tolist())]
        low, high = EXPECTED[name] - 2 * SPREAD, EXPECTED[name] + 2 * SPREAD
        expected = [name, str(value), f"{low:.0f} to {high:.0f}", f"{(value - EXPECTED[name]) / SPREAD:+.1f} SD ▲"]
        assert [cells(table, column)[row] for column in range(4)] == expected
    hover(user, centre_of(1) * TO_RAS + (55, 0, 0))
    assert cells(table, 2) == ["not examined"] * 2
    scans["FLAIR"].SetOrigin(0, 0, 0)
    hover(user, centre_of(1) * TO_RAS)
    assert cells(table, 1) == ["", ""]


def test_the_review_survives_the_scene_and_is_exported_onto_the_original_files(
    user, scans, folder, tmp_path, monkeypatch
):
    findings = user.logic.findings(user.result)
    for number, verdict in ((1, "accepted"), (2, "accepted"), (3, "rejected")):
        findings.decide(number, verdict)
    user.click("editFindings")
    segmentation = user.result.segmentation
    assert slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSegmentEditorNode").GetSegmentationNode() is segmentation
    assert segments.ids_in(segmentation) == ["Finding_1", "Finding_2"] and not drawings.drawings_of(user.result)
    assert np.allclose(segmentation.GetSegmentCenterRAS("Finding_2"), centre_of(2) * TO_RAS, atol=2)
    voxels = slicer.util.arrayFromSegmentInternalBinaryLabelmap(segmentation, "Finding_1")
    voxels[: len(voxels) // 2] = 0
    segments.add(
        segmentation,
        "own",
        "Missed",
        (1, 0, 0),
        findings.labels,
        segments.Mask.of_indices(outlines.voxels_of(findings.labels)[3]),
    )

    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear()
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    user.settle()
    user.wait_for_jobs()
    review = user.logic.findings(user.result).review
    assert (review.accepted, review.rejected, review.names) == ([1, 2, 4], [3], {4: "Missed"})
    user.click("nextFinding")
    assert cells(user["cursorValues"], 2) == ["220 to 380", "420 to 580"]
    moved = a_transform(pose((10, 0, 20), (30, 0, 0)))
    for node in slicer.util.getNodesByClass("vtkMRMLTransformableNode"):
        if node is not moved and not node.GetParentTransformNode():
            node.SetAndObserveTransformNodeID(moved.GetID())
    monkeypatch.setattr(QtWidgets.QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    user.run("export")

    out = tmp_path / "SimpleBAD-export-1"
    assert user.reads("exportStatus") == f"Wrote {out}."
    with (out / "findings.csv").open(encoding="utf-8") as file:
        verdicts = [row["review"] for row in csv.DictReader(file)]
    assert verdicts == ["accepted, redrawn", "accepted", "rejected", "accepted, added by the reader"]
    labels, original = sitk.ReadImage(out / "segmentation.nii.gz"), sitk.ReadImage(folder / "T2.nii.gz")
    assert labels.IsSameImageGeometryAs(original, 1e-3, 1e-4)
    assert np.allclose(centre_in(out / "segmentation.nii.gz", 1), centre_of(1) + np.array((0, 0, 4)), atol=1.5)
    assert np.allclose(centre_in(out / "segmentation.nii.gz", 2), centre_of(2), atol=1)
    assert np.allclose(centre_in(out / "segmentation.nii.gz", 4), centre_of(3), atol=1.1)

    reopened, storage = (
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode"),
        slicer.vtkMRMLSegmentationStorageNode(),
    )
    storage.SetFileName(str(out / "segmentation.seg.nrrd"))
    assert storage.ReadData(reopened)
    assert reopened.GetSegmentation().GetSegment("Finding_2").GetName() == "2. Left, frontal white matter"
    assert np.allclose(reopened.GetSegmentCenterRAS("Finding_2"), centre_of(2) * TO_RAS, atol=2)


def test_a_volume_from_the_dicom_database_gets_a_seg(user, scans, tmp_path, monkeypatch):
    series = classic("T2", 2, *a_head().images["T2"], FrameOfReferenceUID="1.2.3")
    monkeypatch.setattr(slicer, "dicomDatabase", DicomDatabase(save(tmp_path / "database", series, chunks=2)))
    scans["T2"].SetAttribute("DICOM.instanceUIDs", " ".join(part.SOPInstanceUID for part in series))
    user.logic.findings(user.result).decide(2, "accepted")
    seg = highdicom.seg.segread(user.logic.export(user.result, tmp_path / "out").wait() / "segmentation.dcm")
    volume = seg.get_volume(combine_segments=True)
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == series[0].SeriesInstanceUID
    assert np.allclose(volume.map_indices_to_reference(np.argwhere(volume.array)).mean(0), centre_of(2), atol=1)


def test_the_report_is_saved_before_any_review(user, scans, tmp_path, monkeypatch):
    opened, file = [], tmp_path / "my report.html"
    monkeypatch.setattr(QtWidgets.QFileDialog, "getSaveFileName", lambda *_: (str(file), ""))
    monkeypatch.setattr(QtGui.QDesktopServices, "openUrl", opened.append)
    user.run("report")
    page = file.read_text(encoding="utf-8")
    assert "not reviewed" in page and "FLAIR looks like T1." in page and "<title>SimpleBAD report<" in page
    assert opened[0].toLocalFile() == str(file)


def test_a_deleted_segment_stops_the_export_and_edits_outlast_their_result(user, scans, tmp_path):
    findings = user.logic.findings(user.result)
    findings.decide(1, "accepted")
    segmentation = findings.to_segmentation()
    segmentation.RemoveSegment("Finding_1")
    with pytest.raises(InputError, match="Finding 1 is accepted, but"):
        user.logic.export(user.result, tmp_path / "out")
    user.result.remove()
    assert slicer.mrmlScene.IsNodePresent(segmentation)
    assert not [node for node in slicer.util.getNodesByClass("vtkMRMLNode") if nodes.role_of(node)]
