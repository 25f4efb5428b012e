import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import SampleData
import slicer
import vtk
from PySide6 import QtCore

from SimpleBADLib.core.version import VERSION
from SimpleBADLib.gui.normal_ranges import readings_at
from SimpleBADLib.gui.scene import geometry, result
from Testing.gui.user import a_transform, is_hot, lesion_centre, pose, scratch_files


def assert_the_overlay_is_on(user, tumour):
    """The tumour is in the right hemisphere, which an axial view shows on the left."""
    assert user.colour_at(tumour) > 0.8
    pixels, positions = user.look(tumour)
    head = user.result.outline
    middle = np.array(
        geometry.between(head.GetParentTransformNode(), None).TransformPoint(head.GetPolyData().GetCenter())
    )
    hot = is_hot(pixels) & (np.linalg.norm(positions - middle, axis=-1) < 75)
    assert np.linalg.norm(np.median(positions[hot], axis=0) - tumour) < 4
    midline_column = np.linalg.norm(positions - middle, axis=-1).min(axis=0).argmin()
    assert np.median(np.nonzero(hot)[1]) < midline_column - 20
    assert user.colour_at(np.array([2 * middle[0] - tumour[0], *tumour[1:]])) < 0.1


@pytest.fixture
def folder(demo_folder):
    return demo_folder / "cohort" / "tumour"


def test_the_demo_button_leads_to_an_overlay_while_the_event_loop_turns(user, demo_folder, folder):
    cached = Path(slicer.app.cachePath) / f"SimpleBAD-demo-{VERSION}"
    cached.symlink_to(demo_folder)  # the self-test generates one
    user.click("demo")
    ticks, statuses, timer = [time.monotonic()], set(), QtCore.QTimer()
    timer.timeout.connect(lambda: (ticks.append(time.monotonic()), statuses.add(user.reads("computeStatus"))))
    timer.start(20)
    assert user["compute"].text() == "Cancel"
    user.finish("compute")
    timer.stop()
    user.click("showMap")
    cached.unlink()
    assert len(ticks) > 20 and np.diff(ticks).max() < 2
    assert any("left" in status for status in statuses)
    assert_the_overlay_is_on(user, lesion_centre(folder))
    assert "synthetic" in user.reads("modelSummary") and not scratch_files()


def test_sample_data_starts_the_demo_and_cancel_leaves_nothing(user):
    source = SampleData.sources["SimpleBAD", "Synthetic tumour"]
    source.customDownloader(source)
    user.wait_until(lambda: list(Path(slicer.app.cachePath).glob(".partial-*/cohort")))
    user.click("demo")
    assert user.reads("demoStatus") == "Cancelled." and Path(source.thumbnailFileName).is_file()
    assert not [path for path in Path(slicer.app.cachePath).iterdir() if path.name.startswith((".partial", "Simple"))]


def test_an_oblique_scan_is_aligned_with_a_sequence_that_moved(reader, folder):
    scans = reader.load(folder, ("T2", "FLAIR"))
    oblique, movement = pose((18, -10, 12), (20, -30, 15)), pose((0, 0, 3), (7, 0, 0))
    scans["T2"].ApplyTransformMatrix(geometry.vtk_matrix(oblique))
    scans["FLAIR"].ApplyTransformMatrix(geometry.vtk_matrix(movement @ oblique))
    before = {
        name: (geometry.ijk_to_local(scan), slicer.util.arrayFromVolume(scan).copy()) for name, scan in scans.items()
    }
    reader.compute()
    tumour = geometry.transform_points(oblique, lesion_centre(folder))
    assert_the_overlay_is_on(reader, tumour)

    reader.click("showMap")
    reader.click("showOutlines")
    reader.pick("background", "FLAIR")
    pixels, positions = reader.look(tumour)
    bright = (np.linalg.norm(positions - tumour, axis=-1) < 30) & (pixels[..., 1] > 225)
    assert np.linalg.norm(positions[bright].mean(axis=0) - tumour) < 4  # FLAIR's own lesion is now there too
    for name, (matrix, voxels) in before.items():
        assert np.array_equal(geometry.ijk_to_local(scans[name]), matrix)
        assert np.array_equal(slicer.util.arrayFromVolume(scans[name]), voxels)


def test_scans_under_a_transform_are_taken_as_displayed_and_the_map_follows_it(reader, folder):
    scans, placement = reader.load(folder, ("T2", "FLAIR")), pose((-8, 6, -15), (-60, 25, 30))
    transform = a_transform(placement)
    for scan in scans.values():
        scan.SetAndObserveTransformNodeID(transform.GetID())
    reader.compute()
    assert_the_overlay_is_on(reader, geometry.transform_points(placement, lesion_centre(folder)))
    slicer.util.updateTransformMatrixFromArray(transform, later := pose((0, 0, 5), (-50, 20, 30)))
    assert_the_overlay_is_on(reader, geometry.transform_points(later, lesion_centre(folder)))
    slicer.mrmlScene.RemoveNode(reader.result.corrections["FLAIR"])
    assert all(scan.GetParentTransformNode() is transform for scan in scans.values())


def test_scans_under_a_warp_are_taken_as_displayed(reader, folder):
    scans, spline = reader.load(folder, ("T2", "FLAIR")), vtk.vtkThinPlateSplineTransform()
    source, target = vtk.vtkPoints(), vtk.vtkPoints()
    for index, corner in enumerate(np.ndindex(2, 2, 2)):
        source.InsertNextPoint(np.array(corner) * 300 - 150)
        target.InsertNextPoint(np.array(corner) * 300 - 150 + (30 + index % 3, -20, 10))
    spline.SetSourceLandmarks(source)
    spline.SetTargetLandmarks(target)
    spline.SetBasisToR()
    warp = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    warp.SetAndObserveTransformFromParent(spline)
    for scan in scans.values():
        scan.SetAndObserveTransformNodeID(warp.GetID())
    reader.compute()
    assert_the_overlay_is_on(reader, np.array(spline.GetInverse().TransformPoint(lesion_centre(folder))))
    assert not reader.reads("fitNote")


def test_a_failed_registration_is_restarted_from_a_placement_by_hand(reader, folder):
    scan, upside_down = reader.load(folder, ("T2",))["T2"], pose((0, 180, 90), (40, 0, 0))
    voxels = slicer.util.arrayFromVolume(scan)
    head = voxels.copy()
    slicer.util.updateVolumeFromArray(scan, np.random.default_rng(0).uniform(0, 100, head.shape).astype(head.dtype))
    reader.run("compute")
    assert reader.reads("computeStatus") and reader["failurePicture"].isVisible()
    assert not reader["failurePicture"].pixmap().isNull() and not result.all_results() and not scratch_files()

    slicer.util.updateVolumeFromArray(scan, head)
    reader.click("placeByHand")
    start = reader["start"].currentNode()
    scan.ApplyTransformMatrix(geometry.vtk_matrix(upside_down))
    start.ApplyTransformMatrix(geometry.vtk_matrix(upside_down))
    reader.compute()
    assert reader.colour_at(geometry.transform_points(upside_down, lesion_centre(folder))) > 0.6
    assert not slicer.mrmlScene.IsNodePresent(start)


def test_without_a_model_the_tumour_is_the_first_finding_and_outside_its_normal_range(user, folder):
    user.load(folder, ("T2", "FLAIR"))
    assert user["model"].currentText() == "No model"
    user.compute()
    assert list(user.result.maps) == ["fused"] and not user.reads("otherModel") and not scratch_files()
    assert user.colour_at(lesion_centre(folder)) > 0.5
    assert user["findingsTable"].item(0, 1).text().startswith("Right")
    user.logic.findings(user.result).choose(user.result.listed[-1].number)
    user.click("nextFinding")
    assert any(user["cursorValues"].item(row, 3).text().endswith("▲") for row in range(2))
    white_matter = readings_at(user.result, user.result.from_template([-26, -10, 32]))
    assert all(abs(reading.deviation) < 3 for reading in white_matter.values())


def test_the_panel_returns_to_the_last_model_unless_that_is_the_demos(reader, demo_folder, tmp_path):
    reader.host.open_panel()
    assert reader["model"].currentText() == "No model"
    (tmp_path / "site").mkdir()
    shutil.copy(demo_folder / "model" / "model.json", tmp_path / "site")
    reader.host.widget.panel.review.use_model(tmp_path / "site")
    reader.host.open_panel()
    assert reader["model"].currentText().startswith("site")
