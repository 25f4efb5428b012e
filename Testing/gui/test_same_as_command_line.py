"""The worker gets from the panel what the command line gets from the files."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import SimpleBADLib
from SimpleBADLib.datasets.synthetic import make_study
from SimpleBADLib.gui.scene import volume_files
from SimpleBADLib.gui.worker.arguments import as_input
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.images import write_image
from SimpleBADLib.io.scans import read_scan
from Testing.alignment.test_aligning import after_contrast, another_person
from Testing.findings.known_result import a_head
from Testing.gui.user import pose
from Testing.host.dicom_database import DicomDatabase
from Testing.io.dicom_files import classic, save

STATED = {"PatientAge": "071Y", "Manufacturer": "SIEMENS", "ManufacturerModelName": "Aera", "MagneticFieldStrength": 3}


@pytest.mark.parametrize("source", ["sidecar", "DICOM"])
def test_age_scanner_and_b_value_reach_the_worker(user, tmp_path, monkeypatch, source):
    file = tmp_path / "trace.nii.gz"
    sitk.WriteImage(sitk.GetImageFromArray(np.random.default_rng(0).random((20, 20, 20), np.float32)), file)
    volume = volume_files.load_scan(file, "trace")
    if source == "sidecar":
        (tmp_path / "trace.json").write_text(json.dumps(STATED | {"DiffusionBValue": 800}))
    else:
        series = classic("trace", 1, DiffusionBValue=800.0, **STATED)
        monkeypatch.setattr(slicer, "dicomDatabase", DicomDatabase(save(tmp_path / "dicom", series)))
        volume.SetAttribute("DICOM.instanceUIDs", series[0].SOPInstanceUID)
    (study,) = select(as_input({"DWI": volume}, tmp_path / "scratch")).studies
    assert study.covariates == {"age": "71", "scanner": "Siemens Aera", "field_strength": "3"}
    assert read_scan(study.images["DWI"], "DWI").b_value == 800


def test_an_oblique_left_handed_study_gives_the_same_maps_and_findings(user, tmp_path):
    """Slicer turns such a volume round, which changes the last digits of its geometry."""
    turned = pose((11, -7, 5), (0, 0, 0))[:3, :3]
    for name, file in a_head().write(tmp_path / "upright").images.items():
        image = sitk.ReadImage(file)[:, :, ::-1]
        image.SetDirection((turned @ np.reshape(image.GetDirection(), (3, 3))).ravel())
        sitk.WriteImage(image, tmp_path / f"{name}.nii.gz")
    files = {name: tmp_path / f"{name}.nii.gz" for name in ("T2", "FLAIR")}
    shown = user.logic.detect(files, spacing=2).wait()
    expected = SimpleBADLib.examine(files, spacing=2)
    assert "report.html" not in shown.record.files and shown.record.transforms == expected.record.transforms
    assert shown.record.findings == expected.findings and expected.findings
    fused = slicer.util.arrayFromVolume(shown.maps["fused"])
    assert np.array_equal(fused, sitk.GetArrayViewFromImage(expected.maps["fused"]))


def test_the_images_tell_a_t1_after_contrast_and_two_people_are_refused_until_overruled(user, tmp_path):
    head = make_study(3, sequences=["T1", "T2"])
    write_image(tmp_path / "ax_t1.nii.gz", *after_contrast(head))
    write_image(tmp_path / "ax_t2.nii.gz", *another_person(head, "T2"))
    t1, _ = (volume_files.load_scan(tmp_path / f"{name}.nii.gz", name) for name in ("ax_t1", "ax_t2"))
    user.settle()
    assert user["scanT1"].currentNode() is t1 and not user["samePatient"].isVisible()
    user.run("compute")
    assert "two people" in user.reads("computeStatus")
    user.click("samePatient")
    user.run("compute")
    assert user.result.scans["T1ce"] is t1 and (user["scanT1"].currentNode(), user["scanT1ce"].currentNode()) == (
        None,
        t1,
    )
    assert user.host.widget.panel.review._scans.contrast_unstated == [t1]


def test_a_named_t1ce_is_examined_beside_a_t1_that_says_nothing_of_contrast(user, tmp_path):
    head = make_study(3, sequences=["T1", "T1ce"])
    scans = {}
    for sequence, name in (("T1", "ax_t1"), ("T1ce", "ax_t1_gd")):
        write_image(tmp_path / f"{name}.nii.gz", *head.images[sequence])
        scans[sequence] = volume_files.load_scan(tmp_path / f"{name}.nii.gz", name)
    user.settle()
    user.run("compute")
    assert user.result.scans == scans and user.result.record.after_contrast == ["T1ce"]
