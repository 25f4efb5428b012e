from types import SimpleNamespace

import numpy as np
import pytest
import slicer
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from PySide6 import QtCore

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.gui.scene import exams, nodes
from SimpleBADLib.gui.scene.result_loading import load_result
from SimpleBADLib.gui.worker import job
from Testing.host.dicom_database import DicomDatabase
from Testing.io.dicom_files import classic, save


def a_volume(name, file=None):
    volume = slicer.util.addVolumeFromArray(np.ones((4, 4, 4), np.int16), name=name)
    if file:
        volume.AddDefaultStorageNode(file)
    return volume


def filed(volume, patient, date):
    """Files a volume as Slicer's DICOM module does."""
    tree, study = nodes.hierarchy(), f"{patient}.{date}"
    tree.SetItemUID(tree.GetItemByDataNode(volume), "DICOM", volume.GetID())
    slicer.vtkSlicerSubjectHierarchyModuleLogic.InsertDicomSeriesInHierarchy(tree, patient, study, volume.GetID())
    tree.SetItemName(tree.GetItemByUID("DICOM", patient), patient)
    tree.SetItemAttribute(tree.GetItemByUID("DICOM", study), "DICOM.StudyDate", date)
    return volume


def test_the_latest_study_is_matched_and_never_completed_from_a_prior(reader):
    t2, flair = (filed(a_volume(name), "A", "20240301") for name in ("4: t2_tse_tra", "5: t2_tirm_dark-fluid"))
    filed(a_volume("2: t1_se_tra"), "A", "20220101")
    reader.settle()
    assert reader.chosen() == {"T1": None, "T1ce": None, "T2": t2, "FLAIR": flair}
    assert "2024-03-01" in reader["study"].currentText()


def test_a_renamed_volume_is_matched_by_its_dicom_description(reader, monkeypatch):
    database = SimpleNamespace(
        instanceValue=lambda *key: {("1.2", "0008,103e"): "AX T1 +C"}.get(key, ""), fileForInstance=lambda _: ""
    )
    monkeypatch.setattr(slicer, "dicomDatabase", database)
    volume = filed(a_volume("mine"), "A", "20240301")
    volume.SetAttribute("DICOM.instanceUIDs", "1.2 1.3")
    reader.settle()
    assert reader.chosen()["T1ce"] is volume


def test_dicom_volumes_are_told_by_their_headers_and_the_choice_is_explained(reader, monkeypatch, tmp_path):
    spin_echo = {"ScanningSequence": "SE", "RepetitionTime": 4000, "EchoTime": 100}
    study = [
        classic("t1_se", 1),
        classic("t2_tse", 2),
        classic("t2_tse", 3),
        classic("routine", 4, InversionTime=2200, **spin_echo),
        classic("t1_se", 5, ContrastBolusAgent="Dotarem"),
        classic("t2_tse", 6, ImageType=["DERIVED", "SECONDARY", "MPR"]),
        classic("t2_tse", 7, BodyPartExamined="CSPINE"),
    ]
    monkeypatch.setattr(slicer, "dicomDatabase", DicomDatabase(save(tmp_path, *study)))
    volumes = [a_volume(f"{first.SeriesNumber}: {first.SeriesDescription}") for first, *_ in study]
    for volume, (first, *_) in zip(volumes, study, strict=True):
        volume.SetAttribute("DICOM.instanceUIDs", first.SOPInstanceUID)
        filed(volume, "A", "20240301")
    reader.settle()
    assert reader.chosen() == {"T1": volumes[0], "T1ce": volumes[4], "T2": volumes[2], "FLAIR": volumes[3]}
    assert "3: t2_tse is the later repeat" in reader.reads("matchNote")


@pytest.mark.parametrize("syntax", [ImplicitVRLittleEndian, ExplicitVRLittleEndian])
def test_a_private_b_value_is_read_whether_or_not_the_file_states_its_type(user, monkeypatch, tmp_path, syntax):
    study = [
        classic("ep2d_diff", number, private=[(0x19, "SIEMENS MR HEADER", 0x0C, "IS", b_value)])
        for number, b_value in ((1, 1000), (2, 0))
    ]
    for image in (*study[0], *study[1]):
        image.file_meta.TransferSyntaxUID = syntax
    monkeypatch.setattr(slicer, "dicomDatabase", database := DicomDatabase(save(tmp_path, *study)))
    stated = database.instanceValue(study[0][0].SOPInstanceUID, "0019,100c")
    assert stated == ("31" if syntax.is_implicit_VR else "1000")
    volumes = [a_volume(f"{first.SeriesNumber}: ep2d_diff") for first, *_ in study]
    for volume, (first, *_) in zip(volumes, study, strict=True):
        volume.SetAttribute("DICOM.instanceUIDs", first.SOPInstanceUID)
        filed(volume, "A", "20240301")
    user.settle()
    assert [user[f"scan{name}"].currentNode() for name in ("DWI", "DWI_b0")] == volumes


def test_two_patients_are_refused_and_names_stay_text(reader, demo_folder):
    theirs, ours = filed(a_volume("T1"), "<b>A</b>", "20240301"), filed(a_volume("T2"), "B", "20240301")
    reader.settle()
    reader["scanT1"].setCurrentNode(theirs)
    reader.click("compute")
    assert "different patients" in reader.reads("computeStatus") and not job._running
    assert reader["computeStatus"].textFormat() == QtCore.Qt.PlainText
    with pytest.raises(InputError, match="different patients"):
        reader.logic.detect({"T1": theirs, "T2": ours}, demo_folder / "model", mixStudies=True)


@pytest.mark.parametrize("answer", ["Ok", "Cancel"])
def test_two_studies_are_mixed_only_after_confirmation(reader, answer):
    prior, _ = filed(a_volume("T1"), "A", "20220101"), filed(a_volume("T2"), "A", "20240301")
    reader.settle()
    reader["scanT1"].setCurrentNode(prior)
    asked = reader.answers(answer)
    reader.click("compute")
    assert "2022-01-01" in asked[0] and "2024-03-01" in asked[0]
    assert bool(job._running) == (answer == "Ok")


def test_the_legend_names_the_study_date_and_the_folder_lies_in_the_study(reader, demo_folder):
    scans = reader.load(demo_folder / "cohort" / "tumour")
    for scan in scans.values():
        filed(scan, "A", "20240301")
    for _ in range(2):  # the second run replaces the first
        volume = load_result(demo_folder / "results" / "tumour", scans).maps["cm"]
    tree = nodes.hierarchy()
    assert "2024-03-01" in slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(volume).GetTitleText()
    assert tree.GetItemParent(tree.GetItemParent(tree.GetItemByDataNode(volume))) == reader.result.exam.item
    assert tree.GetNumberOfItemChildren(reader.result.exam.item) == len(scans) + 1


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("a/T1.nii", "a/FLAIR.nii", True),
        ("a/3_ax_t1.nii", "a/12_sag_3D_flair.nii", True),
        ("a/anat/sub-1_T1w.nii", "a/dwi/sub-1_dwi.nii", True),
        ("a/T1.nii", "b/FLAIR.nii", False),
        ("a/P01_T1.nii", "a/P02_FLAIR.nii", False),
        ("a/sub-1_ses-1_T1w.nii", "a/sub-1_ses-2_FLAIR.nii", False),
    ],
)
def test_files_are_grouped_by_folder_and_id(user, tmp_path, first, second, same):
    volumes = [a_volume("volume", str(tmp_path / name)) for name in (first, second)]
    assert (exams.mixed_studies_warning(volumes) is None) == same


def test_a_folder_that_may_hold_two_patients_is_not_matched(reader, tmp_path):
    for name in ("001_T1", "001_T2", "002_T1", "002_FLAIR"):
        a_volume(name, str(tmp_path / f"{name}.nii"))
    reader.settle()
    assert not any(reader.chosen().values()) and "one patient" in reader.reads("matchNote")


def test_a_removed_volume_is_not_replaced_by_a_neighbour(reader):
    t1, t2 = filed(a_volume("T1"), "A", "20240301"), filed(a_volume("T2"), "A", "20240301")
    reader.settle()
    slicer.mrmlScene.RemoveNode(t1)
    reader.settle()
    assert reader.chosen() == {"T1": None, "T1ce": None, "T2": t2, "FLAIR": None}
