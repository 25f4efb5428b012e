"""Choosing a prior exam, and reading a result that has one."""

import csv
import shutil

import numpy as np
import pytest
import slicer

from SimpleBADLib.core.review import ACCEPTED
from SimpleBADLib.gui.scene import comparison, geometry, nodes, segments, views
from SimpleBADLib.gui.worker.arguments import as_prior
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.images import read_image
from SimpleBADLib.io.scans import read_scan
from Testing.gui.test_matching import a_volume, filed
from Testing.gui.user import a_transform, pose
from Testing.host.dicom_database import DicomDatabase
from Testing.io.dicom_files import classic, save


def offered(user):
    return [user["prior"].itemText(row) for row in range(1, user["prior"].count())] if user["prior"].isVisible() else []


def shown_in(view):
    return views.background(slicer.mrmlScene.GetSingletonNode(view, "vtkMRMLSliceCompositeNode"))


def value_at(volume, point):
    index = geometry.transform_points(np.linalg.inv(geometry.ijk_to_world(volume)), point[None])
    return geometry.nearest_values(slicer.util.arrayFromVolume(volume), index)[0]


def test_only_the_same_patients_earlier_exams_are_offered(user):
    for patient, date in (("B", "20200101"), ("A", "20210101"), ("A", "20220101"), ("A", "20240301")):
        filed(a_volume("5: FLAIR"), patient, date)
    user.settle()
    assert [title[:13] for title in offered(user)] == ["A, 2022-01-01", "A, 2021-01-01"]
    user.pick("prior", "2022")
    user.pick("study", "2021")
    assert offered(user) == [] and user["prior"].currentIndex() == 0


def test_a_prior_in_the_database_is_read_where_it_lies(user, monkeypatch, tmp_path):
    dates = {"before": "20230101", "now": "20240301", "after": "20250101"}
    series = {name: classic("t2_flair", study=name, StudyDate=date) for name, date in dates.items()}
    stranger = classic("t2_flair", study="other", StudyDate="20220101", PatientID="somebody else")
    monkeypatch.setattr(slicer, "dicomDatabase", DicomDatabase(save(tmp_path, *series.values(), stranger)))
    volume = a_volume("1: t2_flair")
    volume.SetAttribute("DICOM.instanceUIDs", series["now"][0].SOPInstanceUID)
    filed(volume, "A", dates["now"])
    user.settle()
    assert offered(user) == ["2023-01-01 (DICOM database)"]
    (prior,) = user.logic.priorExams(volume)
    assert str(read_scan(select(as_prior(prior, tmp_path)).only_study().images["FLAIR"]).date) == "2023-01-01"


@pytest.fixture
def opened(user, follow_up_folder, tmp_path):
    result = user.logic.openResult(shutil.copytree(follow_up_folder / "out" / "now", tmp_path / "now"))
    user.settle()
    return result


def test_the_table_and_the_summary_tell_the_change(user, opened):
    assert [text.split("\n")[0] for text in user.column("Change")] == ["new", "stable", "resolved"]
    assert "12 months earlier: 1 new, 1 stable, 1 resolved" in user.reads("changeSummary")
    assert user.reads("findingsSummary").startswith("2 findings")
    findings = user.logic.findings(opened)
    findings.decide([1, 3], ACCEPTED)
    assert list(segments.ids_in(findings.to_segmentation())) == [segments.key_of(1)]


def test_the_key_flips_between_the_exams_under_one_window(user, opened):
    scan, prior = opened.scans["FLAIR"], opened.priors["FLAIR"]
    user.press("F")
    assert shown_in("Red") is prior and "PRIOR" in user.reads("fitNote")
    assert prior.GetDisplayNode().GetWindow() == scan.GetDisplayNode().GetWindow()
    assert slicer.mrmlScene.GetNodeByID("vtkMRMLSliceCompositeNodeRed").GetLabelVolumeID() == opened.outlines.GetID()
    user.press("F")
    assert shown_in("Red") is scan and not user.reads("fitNote")


def test_the_linked_views_flip_too_and_go_with_the_result(user, opened):
    wanted = [opened.priors["FLAIR"], opened.scans["FLAIR"], opened.subtractions["FLAIR"]]
    user.click("priorBeside")
    assert [shown_in(f"SimpleBAD{name}") for name in ("Prior", "Current", "Subtraction")] == wanted
    user.press("F")
    assert shown_in("SimpleBADCurrent") is wanted[0]
    user.press("N")
    assert shown_in("SimpleBADCurrent") is wanted[1]
    opened.remove()
    user.settle()
    assert not comparison.is_open() and not nodes.with_role(nodes.VOLUME_CLASS, "prior")


def test_volumes_of_the_scene_are_compared_and_exported_under_the_users_transform(user, follow_up_folder, tmp_path):
    user.load(follow_up_folder / "then", ["FLAIR"])
    scan = user.load(follow_up_folder / "now", ["FLAIR"])["FLAIR"]
    scan.SetAndObserveTransformNodeID(a_transform(pose((0, 0, 10), (12, 0, 0))).GetID())
    user.pick("prior", "then")
    user.run("compute")
    result = user.result
    assert comparison.is_of_prior() and [one.change for one in result.listed] == ["new", "stable", "resolved"]
    new, _, resolved = (result.from_template(finding.peak_mni) for finding in result.listed)
    assert value_at(result.priors["FLAIR"], resolved) > 1.5 * value_at(result.priors["FLAIR"], new)
    assert (value_at(result.outlines, new), value_at(result.outlines, resolved)) == (1, 3)

    user.logic.findings(result).decide([1, 3], ACCEPTED)
    folder = user.logic.export(result, tmp_path / "export").wait()
    assert set(np.unique(read_image(folder / "segmentation.nii.gz")[0])) == {0, 1}
    with (folder / "findings.csv").open(encoding="utf-8-sig") as table:
        assert [row["change"] for row in csv.DictReader(table)] == ["new", "stable", "resolved"]
