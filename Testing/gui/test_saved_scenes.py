"""Scenes that are saved in one process and opened in another."""

import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from SimpleBADLib.core.review import Review
from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from SimpleBADLib.gui.scene import outlines
from SimpleBADLib.gui.scene.result_loading import load_result
from Testing import releases
from Testing.findings.known_result import centre_of
from Testing.gui.user import SEQUENCES

OPEN_AND_EXPORT = """
import sys, slicer
try:
    from SimpleBAD import SimpleBADLogic
    logic = SimpleBADLogic()
    assert slicer.mrmlScene.ReadFromMRB(sys.argv[1], True)
    (result,) = logic.results()
    logic.export(result, sys.argv[2]).wait()
finally:
    slicer.util.exit(0)
"""
SAVE_WITH_RELEASE = """
import os, pathlib, slicer
from Testing.host.application import Host
here = pathlib.Path.cwd()
import Testing.host.application as module
host = Host(pathlib.Path(module.__file__).parents[2] / "SimpleBAD", here / "home")
from SimpleBADLib.gui import segments
from SimpleBADLib.gui.result_loading import load_result
from SimpleBADLib.gui.volume_files import load_scan
from Testing.findings.known_result import a_head, write_result
images = a_head().write(here / "patient").images
write_result(here / "result", images)
result = load_result(here / "result", {name: load_scan(file, name) for name, file in images.items()})
logic = host.module.SimpleBADLogic()
logic.show(result)
findings = logic.findings(result)
findings.decide(1, "accepted")
findings.decide(3, "rejected")
segmentation = findings.to_segmentation()
voxels = slicer.util.arrayFromSegmentInternalBinaryLabelmap(segmentation, "Finding_1")
voxels[: len(voxels) // 2] = 0
segments.add(segmentation, "own", "Missed", (1, 0, 0), findings.labels, 3)
os._exit(0 if slicer.mrmlScene.WriteToMRB(str(here / "scene.mrb")) else 1)
"""


def test_a_reviewed_study_of_four_sequences_exports_the_same_from_its_scene_in_a_new_process(user, tmp_path):
    lesions = Blob("oedema", (30, -10, 30), 12), Blob("oedema", (-28, 24, 24), 6)
    result = user.logic.detect(
        make_study(1, Condition(lesions), SEQUENCES).write(tmp_path / "scans").images, spacing=2
    ).wait()
    findings, missed = user.logic.findings(result), result.from_template((-28, 24, 24))
    findings.decide([finding.number for finding in findings.review.known(result.record).values()], "rejected")
    findings.decide(1, "accepted")
    findings.comment(1, "Größer als zuvor")
    added = user.logic.addFinding(result, missed, "FLAIR").wait()
    assert findings.review.accepted == [1, added.number] and added.side == "left"
    before = user.logic.export(result, tmp_path / "before").wait()
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))

    (tmp_path / "script.py").write_text(OPEN_AND_EXPORT)
    command = [sys.executable, "-m", "Testing.host", "--home", tmp_path / "home", "--no-main-window", "--python-script"]
    after = tmp_path / "after"
    subprocess.run([*command, tmp_path / "script.py", tmp_path / "scene.mrb", after], cwd=releases.ROOT, check=True)
    assert (after / "findings.csv").read_bytes() == (before / "findings.csv").read_bytes()
    labels = [sitk.GetArrayFromImage(sitk.ReadImage(folder / "segmentation.nii.gz")) for folder in (before, after)]
    assert np.array_equal(*labels) and list(np.unique(labels[0])) == [0, 1, added.number]
    assert "Größer als zuvor" in (after / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("sequences", [1, 2, 3, 4])
def test_the_normal_ranges_of_any_number_of_sequences_are_saved(user, stored, tmp_path, sequences):
    ranges = np.random.default_rng(0).random((4, 5, 6, 2 * sequences), np.float32)
    sitk.WriteImage(sitk.GetImageFromArray(ranges), stored / "normal-ranges.nrrd")
    user.host.close_panel()
    files = StudyRecord.load(stored).sequences
    load_result(stored, {name: slicer.util.addVolumeFromArray(np.ones((4, 4, 4), np.int16)) for name in files})
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert np.array_equal(slicer.util.arrayFromVolume(user.result.node.GetNodeReference("ranges")), ranges)


def test_a_scene_that_is_added_to_another_leaves_its_segmentations_alone(user, findings, tmp_path):
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    tint_id = findings.result.tint.GetID()
    slicer.mrmlScene.Clear()
    own = slicer.mrmlScene.AddNewNodeByClassWithID("vtkMRMLSegmentationNode", "mine", tint_id)
    own.GetSegmentation().AddEmptySegment("liver")
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    user.logic.show(user.result)
    assert user.result.tint is not own and own.GetSegmentation().GetSegment("liver")


def test_a_scene_of_the_first_release_opens_with_its_review(user, tmp_path):
    releases.run_with(releases.check_out(releases.FORMAT_1, tmp_path / "release"), SAVE_WITH_RELEASE, tmp_path)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    findings = user.logic.findings(user.result)
    assert findings.review == Review([1], [3])
    user.wait_for_jobs()
    assert user.column("✔") == ["✔", "", "✘", "✔"] and user.column("Location")[3].startswith("Missed")
    assert findings.all[0].volume_ml == pytest.approx(user.result.record.findings[0].volume_ml / 2, rel=0.2)
    user.click("showMap")
    pixels, _ = user.look(centre_of(2) * (-1, -1, 1))
    assert (np.abs(pixels - 255 * np.array(outlines.COLOURS["not reviewed"])).max(-1) < 12).any()
    assert (pixels[:20, :20] == 0).mean() > 0.5  # its tint of the air is gone
    assert (user.logic.export(user.result, tmp_path / "out").wait() / "labels.txt").read_text().count("\n") == 4
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "again.mrb"))
