"""Outlines, the table, the slider and the reader's own words."""

import csv
import shutil

import numpy as np
import pytest
import slicer
from PySide6 import QtCore, QtTest

import SimpleBADLib
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.notices import WARNING, Notice
from SimpleBADLib.core.review import Review
from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.gui.normal_ranges import readings_at
from SimpleBADLib.gui.scene import numbers, outlines, views
from SimpleBADLib.gui.scene.result_loading import load_result
from Testing.gui.stored import FOUND, MISSED, in_world, write_stored
from Testing.gui.user import is_hot

PANEL_PIXELS = 720  # what Slicer leaves to a module on a screen of 1080


def outline_near(user, number, colour):
    """How far the pixels of a colour lie from a finding's centre, within the finding's own reach."""
    centre, radius = FOUND[number - 1]
    pixels, positions = user.look(in_world(centre))
    distance = np.linalg.norm(positions - in_world(centre), axis=-1)
    return distance[(np.abs(pixels - 255 * np.array(colour)).max(-1) < 12) & (distance < radius + 2)]


def numbers_shown(user):
    actors = numbers._actors[user.host.views["Red"].node.GetID()]
    return {actor.GetInput(): actor.GetPosition() for actor in actors if actor.GetVisibility()}


def click_header(user, column):
    header = user["findingsTable"].horizontalHeader()
    place = QtCore.QPoint(header.sectionViewportPosition(column) + header.sectionSize(column) // 2, 5)
    QtTest.QTest.mouseClick(header.viewport(), QtCore.Qt.LeftButton, pos=place)


def test_findings_are_numbered_outlines_that_leave_the_lesion_visible(user, findings):
    ring = outline_near(user, 1, outlines.CHOSEN_COLOUR)
    assert len(ring) > 50 and ring.min() > 8
    pixels, positions = user.look(in_world(FOUND[0][0]))
    assert not is_hot(pixels).any()
    x, y = map(int, numbers_shown(user)["1"])
    assert 12 < np.linalg.norm(positions[y, x] - in_world(FOUND[0][0])) < 20
    user.look(in_world(FOUND[0][0]) + np.array((0, 0, 30)))
    assert not numbers_shown(user)

    findings.decide(2, "accepted")
    assert len(outline_near(user, 2, outlines.COLOURS["accepted"])) and "2" in numbers_shown(user)
    user.press(QtCore.Qt.Key_L)
    assert not len(outline_near(user, 2, outlines.COLOURS["accepted"])) and not numbers_shown(user)


def test_choosing_centres_zooms_and_shows_the_sequence_of_the_finding(user, findings):
    fields = []
    for number, sequence in ((2, "T2"), (1, "FLAIR")):
        user.click("nextFinding")
        assert views.backgrounds() == [findings.result.scans[sequence]] and user["background"].currentText() == sequence
        for view in user.host.views.values():
            middle = view.node.GetXYToRAS().MultiplyPoint((*np.array(view.node.GetDimensions()[:2]) / 2, 0, 1))
            assert not view.isVisible() or np.allclose(middle[:3], in_world(FOUND[number - 1][0]), atol=0.5)
        fields.append(min(user.host.views["Red"].node.GetFieldOfView()[:2]))
    assert fields[0] < fields[1] < 150


def test_the_table_fits_the_screen_cuts_nothing_off_and_sorts(user, findings):
    findings.set_threshold(2)
    user.settle()
    user.settle()  # the layout takes a few rounds
    table = user["findingsTable"]
    last = user["editFindings"]
    assert (
        last.mapTo(user.host.panel_frame, last.rect().bottomLeft()).y() < PANEL_PIXELS and not user["demo"].isVisible()
    )
    top = user["nextFinding"].mapToGlobal(QtCore.QPoint()).y()
    assert top >= table.mapToGlobal(table.rect().bottomLeft()).y()
    for width in (600, 500, 420, 460):
        user.host.window.setSizes([width, 1400 - width])
        user.settle()
        for row, column in np.ndindex(table.rowCount(), table.columnCount()):
            cell, text = table.visualItemRect(table.item(row, column)), table.item(row, column).text()
            needed = table.fontMetrics().boundingRect(cell.adjusted(4, 0, -4, 0), QtCore.Qt.TextWordWrap, text)
            assert needed.width() <= cell.width() and needed.height() <= cell.height()
            assert cell.right() <= table.viewport().width()
    assert user.column("Location")[0].startswith("Right") and user.column("Location")[0].endswith("(periventricular)")
    assert user.column("mm") == [f"{finding.axial_mm:.0f}" for finding in findings.all]
    for column, order in ((1, "231"), (3, "123"), (3, "321"), (4, "132"), (0, "123")):
        click_header(user, column)
        assert "".join(user.column("No.")) == order


def test_a_scan_is_windowed_for_the_brain_unless_the_user_has_windowed_it(user, findings):
    scan = findings.result.scans["FLAIR"]
    display = scan.GetScalarVolumeDisplayNode()
    white_matter = readings_at(findings.result, in_world((-26, -10, 32)))["FLAIR"].value
    assert 0.3 < (white_matter - display.GetWindowLevelMin()) / display.GetWindow() < 0.6
    display.SetWindowLevel(7, 7)
    user.logic.show(findings.result)
    assert display.GetWindow() == 7


def test_several_are_judged_at_once_and_the_totals_follow(user, findings):
    large, small = (finding.volume_ml for finding in findings.all)
    assert user.reads("findingsSummary").startswith(f"2 findings, {large + small:.1f} ml: 1 periventricular, 1 deep.")
    user["findingsTable"].selectAll()
    user.press(QtCore.Qt.Key_X)
    assert findings.review.rejected == [1, 2] and user.reads("findingsSummary").startswith("0 findings, 0.00 ml.")
    findings.decide(2, "accepted")
    user.settle()
    assert user.reads("findingsSummary").startswith(f"1 finding, {small:.2f} ml: 1 deep.")


def test_the_slider_lists_candidates_keeps_verdicts_and_is_honoured_by_export(user, findings, stored, tmp_path):
    slider = user["sensitivity"]
    assert not len(outline_near(user, 3, outlines.COLOURS["not reviewed"]))
    slider.setValue(slider.maximum())
    assert user.column("No.") == ["1", "2", "3"] and len(outline_near(user, 3, outlines.COLOURS["not reviewed"]))
    findings.decide(2, "rejected")
    findings.decide(3, "accepted")
    slider.setValue(0)
    assert user.column("No.") == ["3"]
    exported = SimpleBADLib.export(stored, tmp_path / "out")
    with (exported.folder / "findings.csv").open(encoding="utf-8") as file:
        assert [(row["number"], row["review"]) for row in csv.DictReader(file)] == [("3", "accepted")]
    user.click("resetSensitivity")
    assert user.column("✔") == ["", "✘", "✔"] and slider.value() == slider.maximum() // 2


def test_a_comment_and_a_region_are_typed_without_setting_off_the_keys(user, findings, stored, tmp_path):
    for name, text in (("findingComment", "an axon <b> x"), ("findingRegion", "corona radiata")):
        user[name].setFocus()
        QtTest.QTest.keyClicks(user[name], text)
    assert Review.load(stored) == Review(comments={1: "an axon <b> x"}, regions={1: "corona radiata"})
    assert "corona radiata" in user.column("Location")[0] and "an axon <b> x" in user.column("Pattern")[0]
    user.click("nextFinding")
    assert user["findingComment"].text() == ""
    assert SimpleBADLib.export(stored, tmp_path / "out", accept="1").accepted[0].region == "corona radiata"
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "an axon &lt;b&gt; x" in page and "Corrected from “Right" in page
    with pytest.raises(InputError, match="not a valid finding"):
        findings.comment(9, "text")


def test_computing_again_keeps_the_review_of_what_is_still_there(user, findings, stored, tmp_path):
    findings.set_threshold(2)
    findings.decide([1, 3], "accepted")
    findings.decide(2, "rejected")
    findings.comment(1, "grown")
    scans, images = findings.result.scans, StudyRecord.load(stored).sequences
    again = write_stored(tmp_path / "again", images, lesions=(FOUND[1], (FOUND[0][0], 11), (MISSED, 5)))
    new = user.logic.findings(load_result(again, scans))
    user.wait_for_jobs()
    assert (new.review.accepted, new.review.rejected, new.review.comments) == ([2, 4], [1], {2: "grown"})
    assert np.allclose(new.all[-1].peak_mni, FOUND[2][0], atol=2)  # no longer found, and kept as the reader's own


def test_with_no_findings_the_views_go_to_the_strongest_point_and_a_skipped_map_is_named_once(user, stored):
    record = StudyRecord.load(stored)
    record.findings, record.candidates, record.skipped = [], [], {"pm": "its folder is missing"}
    record.add_notices([Notice("method_skipped", WARNING, "PM was skipped: its folder is missing.")])
    record.save(stored)
    shutil.move(stored / "candidates.nii.gz", stored / "unused.nii.gz")
    result = user.logic.openResult(stored)
    for threshold in (3, 30):  # the second is above every score
        result.record.scales["fused"].threshold = threshold
        assert np.linalg.norm(result.strongest_point() - in_world(FOUND[0][0])) < 13
    user.settle()
    assert "does not exclude disease" in user.reads("findingsSummary") and not user["findingsTable"].isVisible()
    assert user.reads("resultWarnings").count("its folder is missing") == 1
    assert slicer.mrmlScene.IsNodePresent(result.node) and user["addFinding"].isVisible()


def test_a_very_bright_lesion_does_not_darken_the_brain(user, findings):
    scan = findings.result.scans["FLAIR"]
    values, display = slicer.util.arrayFromVolume(scan), scan.GetScalarVolumeDisplayNode()
    usual = display.GetWindowLevelMax()
    values[values > np.quantile(values, 0.995)] *= 10
    display.SetAutoWindowLevel(True)
    user.logic.show(findings.result)
    assert usual < display.GetWindowLevelMax() < 2 * usual
