import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PySide6 import QtCore

from SimpleBADLib.gui.scene import comparison, geometry, nodes, result
from SimpleBADLib.gui.scene.result_loading import load_result
from Testing.gui.user import is_hot, lesion_centre


@pytest.fixture
def scans(reader, demo_folder):
    return reader.open_result(demo_folder, "tumour")


@pytest.fixture
def tumour(demo_folder):
    return lesion_centre(demo_folder / "cohort" / "tumour")


def layers(user, view="Red"):
    logic = user.host.views[view].logic
    return logic.GetNthLayerVolumeNode(0), logic.GetNthLayerVolumeNode(1)


def has_legend(user, view="Red"):
    pixels = user.host.views[view].pixels()
    return is_hot(pixels[: len(pixels) // 3, -pixels.shape[1] // 10 :]).sum() > 50


def test_method_and_sequence_switch_at_once(reader, scans, tumour):
    reader.pick("method", "Baseline")
    reader.pick("background", "T1ce")
    assert layers(reader) == (scans["T1ce"], reader.result.maps["bm"])
    assert reader.colour_at(tumour) > 0.8
    assert has_legend(reader)


def test_what_was_not_examined_is_marked_for_the_method_shown(reader, demo_folder, tumour, tmp_path):
    folder = shutil.copytree(demo_folder / "results" / "tumour", tmp_path / "result")
    sitk.WriteImage(sitk.ReadImage(folder / "examined.nii.gz") * 0, folder / "examined_bm.nii.gz")
    reader.logic.show(load_result(folder, reader.load(demo_folder / "cohort" / "tumour")))
    reader.settle()
    reader["opacity"].setValue(0)
    reader.click("showOutlines")
    for method, tinted in (("Baseline", True), ("Covariance", False)):
        reader.pick("method", method)
        pixels, positions = reader.look(tumour)
        near = pixels[np.linalg.norm(positions - tumour, axis=-1) < 10]
        assert (near[:, 2] > near[:, 0] + 20).all() == tinted
        assert not (pixels[..., 2] > pixels[..., 0] + 20)[np.linalg.norm(positions - tumour, axis=-1) > 130].any()
    reader.result.remove()
    assert not slicer.util.getNodesByClass("vtkMRMLLabelMapVolumeNode")


def test_a_key_toggles_the_map_and_its_legend(reader, scans, tumour):
    reader.press(QtCore.Qt.Key_O)
    assert reader.colour_at(tumour) == 0 and not has_legend(reader)
    reader.press(QtCore.Qt.Key_O)
    assert reader.colour_at(tumour) > 0.8 and has_legend(reader)


def test_threshold_and_opacity_change_the_picture_but_nothing_changes_the_scale(reader, scans, tumour):
    before = is_hot(reader.look(tumour)[0]).sum()
    reader["threshold"].setValue(0)
    assert is_hot(reader.look(tumour)[0]).sum() > before
    reader.click("resetThreshold")
    assert is_hot(reader.look(tumour)[0]).sum() == before
    reader["opacity"].setValue(0)
    assert reader.colour_at(tumour) == 0

    display, scale = reader.result.maps["fused"].GetDisplayNode(), reader.result.record.scales["fused"]
    display.SetWindowLevel(1, 1)
    reader.settle()
    assert (display.GetWindowLevelMin(), display.GetWindowLevelMax()) == pytest.approx((scale.threshold, scale.maximum))


def test_a_healthy_head_is_quiet_and_neither_its_brain_nor_its_surroundings_are_tinted(reader, demo_folder):
    reader.open_result(demo_folder, "healthy")
    reader.click("showOutlines")
    centre = np.array(reader.result.outline.GetPolyData().GetCenter())
    pixels, positions = reader.look(centre)
    distance, tinted = np.linalg.norm(positions - centre, axis=-1), pixels[..., 2] - pixels[..., 0] > 20
    assert is_hot(pixels)[distance < 55].mean() < 0.02
    assert not tinted.any()


def test_a_map_never_lies_over_another_patient(reader, scans, tumour, demo_folder):
    other = reader.load(demo_folder / "cohort" / "healthy")
    assert layers(reader) == (other["FLAIR"], None)
    assert reader.chosen() == other and not reader["reading"].isVisible()
    assert reader.colour_at(tumour) == 0 and not has_legend(reader)
    reader.pick("study", "tumour")
    assert reader.chosen() == scans and reader.colour_at(tumour) > 0.8


def test_a_map_is_hidden_while_its_scan_is_moved(reader, scans, tumour):
    reader.pick("background", "T2")
    origin = np.array(scans["T2"].GetOrigin())
    scans["T2"].SetOrigin(origin + 3)
    assert reader.colour_at(tumour) == 0 and "moved" in reader.reads("fitNote")
    scans["T2"].SetOrigin(origin)
    assert reader.colour_at(tumour) > 0.8 and not reader.reads("fitNote")


def test_corrections_can_be_undone_and_the_panel_then_warns(reader, scans):
    reader["registration"].collapsed = False
    corrected = geometry.ijk_to_world(scans["FLAIR"])
    reader.click("corrected")
    assert not any(scan.GetParentTransformNode() for scan in scans.values())
    assert "off the map" in reader.reads("fitNote")
    reader.click("corrected")
    assert np.allclose(geometry.ijk_to_world(scans["FLAIR"]), corrected) and not reader.reads("fitNote")


def test_the_outline_surrounds_the_brain(reader, scans, tumour):
    reader["registration"].collapsed = False
    reader.click("outline")
    reader.click("showOutlines")
    pixels, positions = reader.look(tumour)
    outline = positions[pixels[..., 1] - pixels[..., 0] > 100]
    assert 100 < np.ptp(outline[:, 0]) < 160 and outline[:, 0].min() < tumour[0] < outline[:, 0].max()


def test_the_comparison_is_linked_and_gives_the_layout_back(reader, scans, tumour):
    layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    layout.SetViewArrangement(layout.SlicerLayoutOneUpRedSliceView)
    layout.AddMaximizedViewNode(reader.host.views["Red"].node)
    under_maps = layers(reader)[0]
    reader.click("compare")
    shown = {name: view for name, view in reader.host.views.items() if view.isVisible()}
    maps = reader.result.maps
    expected = [(scan, None) for scan in scans.values()] + [(under_maps, volume) for volume in maps.values()]
    assert len(maps) == 5 and {layers(reader, name) for name in shown} == set(expected)
    assert reader.colour_at(tumour, "SimpleBADMap1") > 0.8 and has_legend(reader, "SimpleBADMap1")

    leader = shown["SimpleBADScan0"].logic
    leader.StartSliceOffsetInteraction()
    leader.SetSliceOffset(12)
    leader.EndSliceOffsetInteraction()
    assert {round(view.logic.GetSliceOffset()) for view in shown.values()} == {12}
    reader.click("compare")
    assert layout.GetViewArrangement() == layout.SlicerLayoutOneUpRedSliceView
    layout.SetViewArrangement(layout.SlicerLayoutFourUpView)


def test_results_survive_saving_and_reopening(reader, demo_folder, tumour, tmp_path):
    reader.open_result(demo_folder, "healthy")
    reader.open_result(demo_folder, "tumour")
    reader.pick("method", "Baseline")
    before = reader.look(tumour)[0]
    reader.click("compare")
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear()
    reader.settle()
    assert not result.results() and not comparison.is_open() and not reader["reading"].isVisible()

    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    reader.settle()
    reader.click("compare")
    assert reader["study"].currentText() == "tumour" and reader["method"].currentText() == "Baseline (BM)"
    assert np.mean(np.abs(reader.look(tumour)[0] - before) > 20) < 0.02 and has_legend(reader)
    tree = nodes.hierarchy()
    for reopened in result.results():
        (folder,) = {tree.GetItemParent(tree.GetItemByDataNode(volume)) for volume in reopened.maps.values()}
        assert tree.GetItemName(folder) == f"SimpleBAD: {reopened.exam.title}" and reopened.corrected
    reader.pick("study", "healthy")
    assert reader.colour_at(tumour) < 0.1


def test_removing_a_result_leaves_only_the_users_nodes(reader, scans):
    reader.result.remove()
    reader.settle()
    assert not [node for node in slicer.util.getNodesByClass("vtkMRMLNode") if nodes.role_of(node)]
    assert not slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
    assert not any(scan.GetParentTransformNode() for scan in scans.values())
