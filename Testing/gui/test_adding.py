"""Lesions that the reader adds, by a click or in the Segment Editor."""

import numpy as np
import pytest
from PySide6 import QtCore

import SimpleBADLib
from SimpleBADLib.core.review import Review
from SimpleBADLib.gui.scene import geometry, outlines, segments
from Testing.gui.stored import FOUND, MISSED, in_world
from Testing.gui.user import a_transform, pose, scratch_files

PLAQUES = ((-24, -10, 34), (26, -50, 24))


def paint(findings, key, name, centres):
    """Cubes of 6 mm."""
    layer = findings.result.outlines
    corners = [geometry.index_at(layer, in_world(centre)).round().astype(int) - 1 for centre in centres]
    indices = np.concatenate([corner + np.indices((3, 3, 3)).reshape(3, -1).T for corner in corners])
    segments.add(findings.to_segmentation(), key, name, (1, 0, 0), layer, segments.Mask.of_indices(indices))


def test_one_click_adds_a_described_finding_which_is_saved_and_opened_again(user, findings, stored):
    user.press(QtCore.Qt.Key_M)
    user.click_at(in_world(MISSED))
    user.wait_for_jobs()
    added = findings.all[-1]
    assert (added.number, added.side) == (4, "left") and np.allclose(added.peak_mni, MISSED, atol=2.5)
    assert added.volume_ml == pytest.approx(4 / 3 * np.pi * 0.5**3, rel=0.5)
    assert user.column("✔") == ["", "", "✔"] and findings.result.chosen == 4 and not user["addFinding"].isChecked()
    pixels, positions = user.look(in_world(MISSED))
    ring = positions[np.abs(pixels - 255 * np.array(outlines.CHOSEN_COLOUR)).max(-1) < 12]
    ring = ring[np.linalg.norm(ring - in_world(MISSED), axis=1) < 8]  # without its number
    assert np.linalg.norm(ring.mean(0) - in_world(MISSED)) < 2

    user.click_at(in_world(FOUND[2][0]))  # the button is up, so this adds nothing
    user.click("addFinding")
    user.click_at(in_world(FOUND[2][0]))
    assert findings.review.accepted == [3, 4]  # a candidate lay there
    user.click("addFinding")
    user.click_at(in_world((0, 100, 80)))
    user.wait_for_jobs()
    assert "Nothing at that point" in user.reads("findingsProblem")

    reopened = user.logic.findings(user.logic.openResult(stored))
    user.settle()
    assert reopened.all[-1] == added and not scratch_files()


def test_a_click_under_a_transform_lands_on_the_original_files(user, findings, stored):
    moved, result = pose((10, 0, 20), (30, 0, 0)), findings.result
    transform = a_transform(moved)
    for node in (*result.layers, *result.corrections.values(), result.scans["T2"]):
        node.SetAndObserveTransformNodeID(transform.GetID())
    added = user.logic.addFinding(result, geometry.transform_points(moved, in_world(MISSED)), "FLAIR").wait()
    assert np.allclose(added.peak_ras, in_world(MISSED), atol=2.5) and Review.load(stored).accepted == [4]


def test_a_segment_over_two_plaques_becomes_two_named_findings(user, findings, stored, tmp_path):
    paint(findings, "Segment_1", "Old plaques", PLAQUES)
    user.host.widget.enter()
    user.wait_for_jobs()
    assert {" ".join(text.split()[:3]) for text in user.column("Location")[2:]} == {
        "Old plaques: Left",
        "Old plaques: Right",
    }
    assert user.column("ml")[2:] == ["0.22"] * 2 and user.column("✔")[2:] == ["✔"] * 2
    findings.decide(4, "rejected")
    (exported,) = SimpleBADLib.export(stored, tmp_path / "out").accepted
    assert exported.number == 5 and exported.diameter_mm < 10
    assert Review.load(stored).names == {4: "Old plaques", 5: "Old plaques"}

    findings.result.segmentation.RemoveSegment("Finding_5")
    user.host.widget.enter()
    user.settle()
    assert user.column("No.") == ["1", "2", "4"] and [file.name for file in (stored / "outlines").iterdir()] == [
        "4.nrrd"
    ]


def test_a_script_exports_such_a_segment_in_its_parts_too(user, findings, tmp_path):
    user.host.close_panel()
    paint(findings, "mine", "Old plaques", PLAQUES)
    table = (
        user.host.module.SimpleBADLogic().export(findings.result, tmp_path / "out").wait() / "labels.txt"
    ).read_text()
    assert (
        table.count("Old plaques") == 2 and table.count("Left") == table.count("Right") == 1 and "ilateral" not in table
    )
