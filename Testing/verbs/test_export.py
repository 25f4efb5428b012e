import csv
import errno
import html
import json
import re
import shutil
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import SimpleBADLib
from SimpleBADLib.core.review import Review
from SimpleBADLib.core.study_record import Finding, StudyRecord
from SimpleBADLib.findings.outlines import Outline
from SimpleBADLib.io.dicom.series import stacks_at
from SimpleBADLib.io.grids import Grid, affine, apply
from SimpleBADLib.io.images import write_image
from SimpleBADLib.reports.dicom_segmentation import write_dicom_segmentation
from SimpleBADLib.reports.remarks import Remarks
from Testing.findings.known_result import a_head, centre_in, centre_of, write_result
from Testing.io.dicom_files import classic, enhanced, save
from Testing.reports.checkers import dicom_errors, text_in_pdf


def thick(sequence):
    """With 6 mm slices, oblong pixels and its rows turned round."""
    values, grid = a_head().images[sequence]
    values = values[1::3, ::-1].repeat(2, 2)
    to_stored = affine(np.diag([0.5, -1, 3]), (-0.25, grid.size[1] - 1, 1))
    return values, Grid(values.shape[::-1], grid.to_world @ to_stored)


def a_series(sequence, **tags):
    return classic(
        sequence, {"T2": 2, "FLAIR": 3}[sequence], *thick(sequence), **{"FrameOfReferenceUID": "1.2.3"} | tags
    )


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    files = {name: tmp_path_factory.mktemp("export") / f"{name}.nii.gz" for name in ("T2", "FLAIR")}
    for name, file in files.items():
        write_image(file, *thick(name))
    return files


@pytest.fixture(scope="module")
def result(images, tmp_path_factory):
    return write_result(tmp_path_factory.mktemp("export") / "result", images)


def points_of_frames(file):
    """Each segment's pixels in LPS, by pydicom alone, and the source frames that they refer to."""
    seg, points, references = pydicom.dcmread(file), {}, []
    shared = seg.SharedFunctionalGroupsSequence[0]
    axes = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))[::-1]
    steps = axes * np.array(shared.PixelMeasuresSequence[0].PixelSpacing)[:, None]
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for frame, groups in zip(frames, seg.PerFrameFunctionalGroupsSequence, strict=True):
        segment = (groups.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence)[0]
        position = groups.PlanePositionSequence[0].ImagePositionPatient
        points.setdefault(segment.ReferencedSegmentNumber, []).extend(np.argwhere(frame) @ steps + position)
        references.append((groups.DerivationImageSequence[0].SourceImageSequence[0], position))
    return points, references


@pytest.mark.parametrize("space", ["patient", "reference", "template"])
def test_accepted_findings_lie_on_the_references_own_grid(images, tmp_path, simplebad, voxels_of, space):
    result, out = write_result(tmp_path / "result", images, space), tmp_path / "out"
    assert simplebad("export", result, "--out", out, "--accept", "3, 1")[0] == 0
    file = out / "segmentation.nii.gz"
    assert sitk.ReadImage(file).IsSameImageGeometryAs(sitk.ReadImage(images["T2"]), 1e-4, 1e-5)
    assert set(np.unique(voxels_of(file))) == {0, 1, 3} and not (out / "segmentation.dcm").exists()
    assert np.allclose(centre_in(file, 1), centre_of(1), atol=1)
    assert np.allclose(centre_in(file, 3), centre_of(3), atol=4)
    assert (out / "labels.txt").read_text().splitlines()[-1].endswith(' 1 1 1 "3. Midline, pons"')
    assert "Doe" not in (out / "report.html").read_text(encoding="utf-8").split("base64")[0]


@pytest.mark.parametrize("form", [list, enhanced, lambda slices: enhanced(slices[::-1])], ids=["classic", "up", "down"])
def test_the_seg_refers_to_the_source_and_lies_on_the_same_voxels(tmp_path, form):
    series = form(a_series("T2"))
    save(tmp_path / "dicom", series)
    result = write_result(tmp_path / "result", {"T2": tmp_path / "dicom"})
    exported = SimpleBADLib.export(result, tmp_path / "out", accept=[1, 3])
    labels = sitk.ReadImage(exported.folder / "segmentation.nii.gz")
    points, references = points_of_frames(exported.dicom)
    for segment, number in ((1, 1), (2, 3)):
        indices = np.array([labels.TransformPhysicalPointToContinuousIndex(point) for point in points[segment]])
        assert np.allclose(indices, indices.round(), atol=0.01)
        voxels = np.argwhere(sitk.GetArrayViewFromImage(labels) == number)[:, ::-1]
        assert sorted(indices.round().tolist()) == sorted(voxels.tolist())
    assert np.allclose(np.mean(points[1], axis=0), centre_of(1), atol=1)
    for reference, position in references:
        (source,) = [one for one in series if one.SOPInstanceUID == reference.ReferencedSOPInstanceUID]
        if "ReferencedFrameNumber" in reference:
            source = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1].PlanePositionSequence[
                0
            ]
        assert source.ImagePositionPatient == position
    seg = highdicom.seg.segread(exported.dicom)
    assert seg.SpecificCharacterSet == "ISO_IR 192"
    assert (seg.PatientID, seg.StudyInstanceUID) == (series[0].PatientID, series[0].StudyInstanceUID)
    assert seg.get_segment_description(2).segment_label == "3. Midline, pons"


def test_the_seg_of_one_b_value_among_the_frames_of_a_file_lies_on_it(tmp_path):
    save(tmp_path / "dicom", enhanced(a_series("T2", DiffusionBValue=1000.0) + a_series("T2", DiffusionBValue=0.0)))
    result = write_result(tmp_path / "result", {"T2": tmp_path / "dicom" / "#b=0"})
    points, _ = points_of_frames(SimpleBADLib.export(result, tmp_path / "out", accept="1").dicom)
    assert np.allclose(np.mean(points[1], axis=0), centre_of(1), atol=1)


def test_a_named_series_is_known_by_its_voxels_and_its_movement_is_followed(result, tmp_path, simplebad):
    save(tmp_path / "flair", a_series("FLAIR"))
    exported = SimpleBADLib.export(result, tmp_path / "out", accept="1", dicom=tmp_path / "flair")
    assert np.linalg.norm(centre_of(1, "FLAIR") - centre_of(1)) > 2
    assert np.allclose(np.mean(points_of_frames(exported.dicom)[0][1], axis=0), centre_of(1, "FLAIR"), atol=1.5)

    values, grid = thick("T2")
    save(tmp_path / "other", classic("T2", 2, np.roll(values, 3, 1), grid))
    status, error = simplebad("export", result, "--out", tmp_path / "no", "--accept=1", "--dicom", tmp_path / "other")
    assert status == 2 and "none of the series that were examined" in error and not (tmp_path / "no").exists()


def test_a_saved_review_and_drawn_outlines_are_exported(result, tmp_path):
    folder = shutil.copytree(result, tmp_path / "result")
    Review([2, 4], [1]).save(folder)
    (folder / "outlines").mkdir()
    to_patient = a_head().transforms["T2"]
    for number, corner in ((2, (22, -30, 20)), (4, (-30, 60, -40))):
        grid = Grid((10, 10, 10), affine(np.eye(3), apply(to_patient, np.array(corner))))
        write_image(folder / "outlines" / f"{number}.nii.gz", np.ones(grid.shape, np.uint8), grid)
    out = SimpleBADLib.export(folder, tmp_path / "out").folder
    with (out / "findings.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["review"] for row in rows] == [
        "rejected",
        "accepted, redrawn",
        "not reviewed",
        "accepted, added by the reader",
    ]
    assert (rows[1]["volume_ml"], rows[1]["strength"]) == ("1.0", "7.0")
    assert (rows[3]["side"], rows[3]["strength"]) == ("right", "") and "cerebell" in rows[3]["region"]
    assert "<b>1. Right" not in (page := (out / "report.html").read_text(encoding="utf-8")) and "<b>4. Right" in page


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ([], {}, "has not been reviewed"),
        (["--accept=7"], {}, "has no finding 7"),
        (["--accept=first"], {}, "'first' is not the number"),
        (["--accept=all"], {"findings": None}, "holds no findings"),
        (["--accept=all"], {"sequences": {"T2": "gone.nii"}}, "gone.nii does not exist"),
    ],
)
def test_what_cannot_be_exported_is_named(result, tmp_path, simplebad, options, change, cause):
    record = shutil.copytree(result, tmp_path / "result") / "study.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    status, error = simplebad("export", record.parent, "--out", tmp_path / "out", *options)
    assert status == 2 and cause in error and not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def exported_dicom(tmp_path_factory):
    """From a source in Latin-2, with values as anonymisers leave them."""
    folder = tmp_path_factory.mktemp("dicom")
    series = a_series("T2", SpecificCharacterSet="ISO_IR 101", PatientName="Wałęsa^Łucja", FrameOfReferenceUID=None)
    invalid = {"PatientSex": "0000", "PatientBirthDate": "00000000", "StudyTime": "256199", "PatientAge": "41"}
    invalid |= {"AccessionNumber": "A" * 20, "PatientWeight": ["1", "2"], "LossyImageCompression": "ANON"}
    for image in series:
        image.StudyDescription, image.PatientIdentityRemoved = "Głowa", "YES"
        for keyword, value in invalid.items():
            kind = pydicom.datadict.dictionary_VR(keyword)
            image.add(pydicom.DataElement(keyword, kind, value, validation_mode=pydicom.config.IGNORE))
    save(folder / "dicom", series)
    result = write_result(folder / "result", {"T2": folder / "dicom"})
    return SimpleBADLib.export(result, folder / "out", accept="all"), series[0]


@pytest.mark.parametrize("name", ["segmentation.dcm", "report.dcm"])
def test_dicom_objects_keep_the_patients_name_and_drop_invalid_values(exported_dicom, name):
    exported, source = exported_dicom
    written = pydicom.dcmread(exported.folder / name)
    assert not exported.failures and (written.PatientName, written.StudyDescription) == ("Wałęsa^Łucja", "Głowa")
    assert (written.StudyInstanceUID, written.StudyDate) == (source.StudyInstanceUID, "20240301")
    assert not (written.PatientSex or written.PatientBirthDate or written.StudyTime or written.get("PatientAge"))


@pytest.mark.parametrize(("name", "kind"), [("segmentation.dcm", "Segmentation"), ("report.dcm", "EncapsulatedPDF")])
def test_dicom_objects_pass_dciodvfy(exported_dicom, name, kind):
    assert dicom_errors(exported_dicom[0].folder / name, kind) == []


def test_the_dicom_document_holds_the_pdf_which_names_the_image_and_nobody(exported_dicom):
    folder = exported_dicom[0].folder
    document, pdf = pydicom.dcmread(folder / "report.dcm"), (folder / "report.pdf").read_bytes()
    assert document.EncapsulatedDocument[: document.EncapsulatedDocumentLength] == pdf
    assert document.SeriesInstanceUID != pydicom.dcmread(folder / "segmentation.dcm").SeriesInstanceUID
    image = round(apply(thick("T2")[1].to_index, centre_of(1))[2]) + 1
    text = text_in_pdf(folder / "report.pdf")
    assert "shows 3 findings" in text and f"series 2, image {image}" in text and document.BurnedInAnnotation == "NO"
    assert not any(name in text or name.encode() in pdf.split(b"stream")[-1] for name in ("Doe-", "Wałęsa", "dicom/"))


def test_comments_names_and_corrections_reach_every_file_as_text(exported_dicom, tmp_path):
    folder = shutil.copytree(exported_dicom[0].folder.parent / "result", tmp_path / "result")
    comment, name = "=Очаг <b>слева</b>\nβλάβη \\ łódź", 'Ж "A"\n' + "ж" * 40
    texts = {"comments": {1: comment, 2: "Vessel"}, "regions": {1: "thalamus"}, "names": {1: name}}
    Review([1], [2], threshold=6.5, **texts).save(folder)
    out = SimpleBADLib.export(folder, tmp_path / "out").folder
    title = f"1. Right, thalamus ({' '.join(name.split())})"
    with (out / "findings.csv").open(encoding="utf-8", newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["region"], row["name"], row["comment"]) == ("thalamus", name, f"'{comment}")
    assert (out / "labels.txt").read_text(encoding="utf-8").splitlines()[-1].split('"')[1] == title.replace('"', "'")
    assert sitk.ReadImage(out / "segmentation.seg.nrrd").GetMetaData("Segment0_Name") == title
    segment = pydicom.dcmread(out / "segmentation.dcm").SegmentSequence[0]
    assert title.startswith(segment.SegmentLabel) and "=Очаг <b>слева</b> βλάβη" in segment.SegmentDescription
    page = html.unescape((out / "report.html").read_text(encoding="utf-8"))
    for text in (" ".join(page.split()), text_in_pdf(out / "report.pdf")):
        assert " ".join(comment.split()) in text and "Corrected from “Right, " in text and "right thalamus" in text
        assert "Vessel" in text and "moved the threshold from 3.0 to 6.5" in text
    assert pydicom.dcmread(out / "report.dcm").BurnedInAnnotation == "YES"
    assert dicom_errors(out / "segmentation.dcm", "Segmentation") == []


@pytest.mark.parametrize(
    ("broken", "lost"),
    [
        ("highdicom.seg.Segmentation.save_as", ["segmentation.dcm"]),
        ("reportlab.platypus.SimpleDocTemplate.build", ["report.pdf", "report.dcm"]),
    ],
)
def test_a_file_that_fails_is_named_and_stops_no_other(exported_dicom, tmp_path, simplebad, monkeypatch, broken, lost):
    def fail(*_, **__):
        raise RuntimeError("the library gave up")

    monkeypatch.setattr(broken, fail)
    whole = exported_dicom[0].folder
    status, errors = simplebad("export", whole.parent / "result", "--out", tmp_path / "out", "--accept=1")
    assert status == 1 and "the library gave up" in errors and all(f"Failed: {name}" in errors for name in lost)
    assert {file.name for file in (tmp_path / "out").iterdir()} == {file.name for file in whole.iterdir()} - {*lost}


def test_a_disk_that_fills_up_with_the_seg_ends_the_export(exported_dicom, tmp_path, simplebad, monkeypatch):
    def write_bytes(path, content, write=Path.write_bytes):
        if path.name == "segmentation.dcm":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    status, error = simplebad("export", exported_dicom[0].folder.parent / "result", f"--out={tmp_path}/a", "--accept=1")
    assert status == 2 and "the disk is full" in error and not list(tmp_path.iterdir())


SHIFTED = affine(Rotation.from_euler("x", 8, degrees=True).as_matrix(), (30, 0, 0))


def with_moved_header(result, tmp_path, name, motion=SHIFTED, of_version_one=False):
    folder, (values, grid) = shutil.copytree(result, tmp_path / "result"), thick(name)
    write_image(tmp_path / "moved.nii", values, Grid(grid.size, motion @ grid.to_world), compressed=False)
    record = StudyRecord.load(folder)
    record.sequences[name], record.layouts = str(tmp_path / "moved.nii"), {} if of_version_one else record.layouts
    record.save(folder)
    return folder


@pytest.mark.parametrize(("name", "of_version_one"), [("T2", False), ("FLAIR", False), ("T2", True)])
def test_export_follows_the_voxels_of_a_scan_whose_header_has_moved(result, tmp_path, name, of_version_one):
    folder = with_moved_header(result, tmp_path, name, of_version_one=of_version_one)
    out = SimpleBADLib.export(folder, tmp_path / "out", accept="1").folder
    reference = sitk.ReadImage(StudyRecord.load(folder).sequences["T2"])
    assert sitk.ReadImage(out / "segmentation.nii.gz").IsSameImageGeometryAs(reference, 1e-3, 1e-4)
    centre = apply(SHIFTED, centre_of(1)) if name == "T2" else centre_of(1)
    assert np.allclose(centre_in(out / "segmentation.nii.gz", 1), centre, atol=1)
    with (out / "findings.csv").open(encoding="utf-8") as file:
        row = next(csv.DictReader(file))
    assert np.allclose([float(row[f"ras_{axis}"]) for axis in "xyz"], centre * (-1, -1, 1), atol=0.2)
    page, before = ((each / "report.html").read_text(encoding="utf-8") for each in (out, result))
    assert f"The header of {name} has moved" in page and page.count("has moved") == 1
    assert re.search(r"<td>FLAIR, slice\s\d+", page)[0] == re.search(r"<td>FLAIR, slice\s\d+", before)[0]


@pytest.mark.parametrize(
    ("name", "motion", "of_version_one", "cause"),
    [
        ("T2", affine(1.1 * np.eye(3)), False, "has another voxel size"),
        ("T2", affine(1.1 * np.eye(3)), True, "has another voxel size"),
        ("T2", affine(np.diag([-1, 1, 1])), False, "its header was mirrored"),
        ("FLAIR", SHIFTED, True, "no longer lies where it was examined"),
    ],
)
def test_a_changed_header_that_cannot_be_followed_is_refused(result, tmp_path, name, motion, of_version_one, cause):
    folder = with_moved_header(result, tmp_path, name, motion, of_version_one)
    with pytest.raises(SimpleBADLib.InputError, match=cause):
        SimpleBADLib.export(folder, tmp_path / "out", accept="1")
    assert not (tmp_path / "out").exists()


def test_drawn_outlines_are_refused_once_the_references_header_has_moved(result, tmp_path):
    folder = with_moved_header(result, tmp_path, "T2")
    (folder / "outlines").mkdir()
    grid = Grid((4, 4, 4), affine(np.eye(3), centre_of(1)))
    write_image(folder / "outlines" / "1.nii.gz", np.ones(grid.shape, np.uint8), grid)
    with pytest.raises(SimpleBADLib.InputError, match="may lie in either place"):
        SimpleBADLib.export(folder, tmp_path / "out", accept="1")


@pytest.fixture(scope="module")
def without_the_pons(images, tmp_path_factory):
    """The reference ends above the third finding, which only the FLAIR shows."""
    values, grid = thick("T2")
    box = (slice(round(apply(grid.to_index, centre_of(3))[2]) + 4, len(values)), *(slice(0, n) for n in grid.shape[1:]))
    write_image(file := tmp_path_factory.mktemp("export") / "T2.nii.gz", values[box], grid.cropped(box))
    return images | {"T2": file}


def test_a_finding_beyond_the_references_field_stays_in_the_maps_and_the_export(without_the_pons, tmp_path):
    result, notices = write_result(tmp_path / "result", without_the_pons), []
    assert np.allclose(centre_in(result / "findings.nii.gz", 3), centre_of(3), atol=2)
    assert np.allclose(centre_in(result / "findings.nii.gz", 1), centre_of(1), atol=1)
    SimpleBADLib.export(result, tmp_path / "out", accept="all", progress=notices.append)
    assert np.allclose(centre_in(tmp_path / "out" / "segmentation.nii.gz", 3), centre_of(3), atol=4)
    assert "beyond_the_reference" in [getattr(notice, "code", "") for notice in notices]


def test_a_named_space_that_cuts_a_finding_off_says_so(without_the_pons, tmp_path):
    result = write_result(tmp_path / "result", without_the_pons, "reference")
    assert any("lack all or part of no. 3." in warning for warning in StudyRecord.load(result).warnings)
    with pytest.raises(SimpleBADLib.InputError, match=r"lacks finding 3.*without --space"):
        SimpleBADLib.export(result, tmp_path / "out", accept="all")


def test_a_seg_has_no_empty_segment_for_a_finding_beyond_its_series(tmp_path):
    save(tmp_path / "dicom", a_series("T2"))
    (stack,), finding = stacks_at(tmp_path / "dicom"), Finding(1, "left", "pons", 6, [0] * 3, [0] * 3, 1, 1, {})
    far = Outline(np.ones((1, 1, 1), bool), Grid((1, 1, 1), affine(np.eye(3), (0, 0, -400))))
    with pytest.raises(SimpleBADLib.InputError, match="Finding 1 lies beyond the series"):
        write_dicom_segmentation(tmp_path / "seg.dcm", stack, {1: far}, [finding], Remarks())
