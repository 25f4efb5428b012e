import csv
import json
import shutil

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import SimpleBADLib
from SimpleBADLib.core.review import Review
from SimpleBADLib.io.grids import Grid, affine, apply
from SimpleBADLib.io.images import write_image
from Testing.findings.known_result import a_head, centre_in, centre_of, write_result
from Testing.io.dicom_files import classic, enhanced, save


def thick(sequence):
    """With 6 mm slices, oblong pixels and its rows turned round."""
    values, grid = a_head().images[sequence]
    values = values[1::3, ::-1].repeat(2, 2)
    to_stored = affine(np.diag([0.5, -1, 3]), (-0.25, grid.size[1] - 1, 1))
    return values, Grid(values.shape[::-1], grid.to_world @ to_stored)


def a_series(sequence, **tags):
    return classic(sequence, {"T2": 2, "FLAIR": 3}[sequence], *thick(sequence), FrameOfReferenceUID="1.2.3", **tags)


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
