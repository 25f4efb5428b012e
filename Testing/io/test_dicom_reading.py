import json
import subprocess
import sys
import tempfile
from datetime import date

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.filereader import read_partial
from scipy.spatial.transform import Rotation

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.dicom import headers
from SimpleBADLib.io.dicom.series import stacks_at
from SimpleBADLib.io.grids import Grid, affine
from SimpleBADLib.io.images import write_image
from SimpleBADLib.io.scans import as_scan, read_scan
from SimpleBADLib.io.scratch import scratch_folder
from Testing.io.dicom_files import GRID, as_lossless_jpeg, classic, dataset, enhanced, save, voxels

B_VALUE_TAGS = {
    "standard": lambda b: {"DiffusionBValue": b},
    "absent at b = 0": lambda b: {"DiffusionBValue": b or None},
    "Siemens": lambda b: {"private": [(0x19, "SIEMENS MR HEADER", 0x0C, "IS", b)]},
    "Siemens, anonymised": lambda b: {"SequenceName": f"*ep_b{b}{'t' * bool(b)}"},
    "GE": lambda b: {
        "Manufacturer": "GE MEDICAL SYSTEMS",
        "ScanningSequence": ["EP", "SE"],
        "private": [(0x43, "GEMS_PARM_01", 0x39, "IS", [b + 10**9, 8, 0, 0])],
    },
    "Philips": lambda b: {
        "Manufacturer": "Philips",
        "private": [
            (0x2001, "Philips Imaging DD 001", 0x03, "FL", b),
            (0x2005, "Philips MR", 0x0F, "SQ", [dataset(Rows=1)]),
        ],
    },
}


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """No test here may leave a converted file behind."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


def assert_holds(source, values, grid=GRID, sequence=None):
    found, expected = read_scan(source, sequence), as_scan(values, grid, source)
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-5)
    np.testing.assert_allclose(found.grid.to_world, expected.grid.to_world, atol=2e-3)


@pytest.mark.parametrize("form", [list, enhanced])
@pytest.mark.parametrize("seed", range(6))
def test_every_voxel_lies_where_its_header_puts_it(tmp_path, seed, form):
    axes = Rotation.random(random_state=seed).as_matrix() * (0.9, 1.3, 4 if seed % 2 else -4)
    grid = Grid(GRID.size, affine(axes, np.random.default_rng(seed).normal(size=3) * 90))
    save(tmp_path, form(classic("t2", values=voxels(), grid=grid)))
    assert_holds(tmp_path, voxels(), grid)


@pytest.mark.parametrize("numbers", [(6, 5, 4, 3, 2, 1), (1, 4, 2, 5, 3, 6), (1, 3, 2, 4, 5, 6), (1,) * 6])
@pytest.mark.parametrize("form", [list, enhanced])
def test_slices_are_ordered_by_position_whatever_their_numbers(tmp_path, form, numbers):
    slices = classic("t2", values=voxels())
    for one, number in zip(slices, numbers, strict=True):
        one.InstanceNumber = number
    save(tmp_path, form(sorted(slices, key=lambda one: one.InstanceNumber)))
    assert_holds(tmp_path, voxels())


def test_a_series_lies_where_itk_puts_it_with_its_rescaled_values(tmp_path):
    save(tmp_path, classic("t2", RescaleSlope=2.5, RescaleIntercept=-10))
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    direction = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    assert_holds(tmp_path, sitk.GetArrayFromImage(image), Grid(image.GetSize(), affine(direction, image.GetOrigin())))


@pytest.mark.parametrize("form", [list, enhanced])
@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless]
)
def test_every_encoding_gives_the_same_voxels(tmp_path, syntax, form):
    values = [voxels(seed).astype(np.uint16) for seed in range(2)]
    files = form([*classic("dwi", 1, values[0], DiffusionBValue=0), *classic("dwi", 1, values[1], DiffusionBValue=800)])
    for one in files:
        if syntax.is_compressed:
            one.compress(syntax)
        one.file_meta.TransferSyntaxUID = syntax
    save(tmp_path, files)
    assert_holds(tmp_path / "#b=800", values[1])


@pytest.mark.parametrize("form", [list, enhanced])
@pytest.mark.parametrize("predictor", range(1, 8))
def test_signed_lossless_jpeg_keeps_its_values_and_each_slice_its_scale(tmp_path, predictor, form):
    slices = classic("t2", values=voxels() - 500, RescaleIntercept=-5.5)
    for slope, one in enumerate(slices, 2):
        one.RescaleSlope = slope / 4
    for one in (files := form(slices)):
        as_lossless_jpeg(one, predictor)
    save(tmp_path, files)
    assert_holds(tmp_path, (voxels() - 500) * np.arange(2, 8)[:, None, None] / 4 - 5.5)


def test_each_header_is_read_once_and_again_when_its_file_changes(tmp_path, monkeypatch):
    files = save(
        tmp_path, classic("t1", 1), classic("t2 Wałęsa", 2, SpecificCharacterSet="ISO_IR 192"), classic("tof", 3)
    )
    read = []
    monkeypatch.setattr(
        headers, "read_partial", lambda file, *a, **k: read.append(file.name) or read_partial(file, *a, **k)
    )
    selection = select(tmp_path)
    assert_holds(selection.studies[0].images["T2"], voxels(2))
    assert sorted(read) == sorted(map(str, files)) and "t2 Wałęsa" in selection.notes[0]
    for file, one in zip(files, [*classic("t2", 2, voxels(9)), *classic("t1", 1), *classic("tof", 3)], strict=True):
        one.save_as(file, enforce_file_format=True)
    assert_holds(selection.studies[0].images["T2"], voxels(9))


def test_a_stored_result_still_knows_its_series(tmp_path):
    save(tmp_path / "same", classic("t2", RescaleSlope="1.73968253968253", RescaleIntercept="-3.3"))
    slices = classic("t2", RescaleIntercept="-5.7")
    for number, one in enumerate(slices, 1):
        one.RescaleSlope = f"{1.1234567 * number:.7f}"
    save(tmp_path / "varied", slices)
    assert [read_scan(tmp_path / name).fingerprint for name in ("same", "varied")] == [
        "253706ddd685f9af70bff55e",
        "a9a663077ace938f2451a85d",
    ]


@pytest.mark.parametrize("order", [(0, 1000, 500), (1000, 500, 0)])
@pytest.mark.parametrize("maker", [*B_VALUE_TAGS, "enhanced"])
def test_a_trace_is_split_by_b_value_in_any_order(tmp_path, maker, order):
    tags = B_VALUE_TAGS.get(maker, B_VALUE_TAGS["standard"])
    slices = [one for b in order for one in classic("scan", 7, voxels(b), **tags(b))]
    save(tmp_path, enhanced(slices) if maker == "enhanced" else slices)
    (study,) = select(tmp_path).studies
    assert study.images == {"DWI_b0": tmp_path / "#series=7,b=0", "DWI": tmp_path / "#series=7,b=1000"}
    assert_holds(study.images["DWI_b0"], voxels(0))
    assert_holds(study.images["DWI"], voxels(1000))
    assert read_scan(study.images["DWI"]).description == "series 7, axial, 2 × 2.5 × 20 mm, b = 1000"
    assert read_scan(tmp_path, "DWI").path.name.endswith("b=1000")


def test_a_series_and_its_converted_file_have_one_date_and_patient(tmp_path):
    save(tmp_path / "a", classic("t2", PatientBirthDate="19800102"))
    save(tmp_path / "b", classic("t2", PatientID="815"))
    save(tmp_path / "c", classic("t2", PatientID="ANON", PatientName="", StudyDate="19000101"))
    write_image(tmp_path / "t2.nii", voxels(), GRID)
    fields = {"PatientID": "4711", "PatientBirthDate": "1980-01-02", "AcquisitionDateTime": "2024-03-01T10:01:00"}
    (tmp_path / "t2.json").write_text(json.dumps(fields))
    one, other, nobody, converted = (read_scan(tmp_path / name) for name in ("a", "b", "c", "t2.nii"))
    assert one.date == converted.date == date(2024, 3, 1) and one.patient == converted.patient != other.patient
    assert (nobody.date, nobody.patient) == (None, "")


def test_ge_has_no_b_value_outside_diffusion(tmp_path):
    save(tmp_path, classic("Ax T2", **B_VALUE_TAGS["GE"](700) | {"ScanningSequence": "SE"}))
    assert list(select(tmp_path).studies[0].images) == ["T2"]


def test_the_directions_of_one_b_value_become_their_trace(tmp_path):
    save(tmp_path, *(classic("dti", 3, voxels(b), DiffusionBValue=b) for b in (0, 995, 1000, 1005)))
    trace = np.cbrt(np.prod([voxels(b) for b in (995, 1000, 1005)], axis=0, dtype=float))
    assert_holds(select(tmp_path).studies[0].images["DWI"], trace)


@pytest.mark.parametrize("form", [list, enhanced])
def test_of_two_echoes_in_one_series_the_long_one_is_the_t2(tmp_path, form):
    timing = {"ScanningSequence": "SE", "RepetitionTime": 3000}
    save(tmp_path, form([one for te in (95, 12) for one in classic("pd+t2_tse", 4, voxels(te), EchoTime=te, **timing)]))
    assert_holds(select(tmp_path).studies[0].images["T2"], voxels(95))
    assert_holds(tmp_path, voxels(95), sequence="T2")
    with pytest.raises(InputError, match=r"holds 2 images.*echo=1"):
        read_scan(tmp_path)


def _shifted(slices, millimetres):
    for index, one in enumerate(slices):
        position = np.array(one.ImagePositionPatient, float) + millimetres(index) * GRID.to_world[:3, 0] / 2
        one.ImagePositionPatient = [f"{number:.6f}" for number in position]
    return slices


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: classic("t2")[:2] + classic("t2")[3:], r"a slice is missing: 40.0 mm follow slice 2 of 5"),
        (lambda: classic("t2")[:1], "single slice"),
        (lambda: classic("t2") + classic("t2", values=voxels(9)), "2 volumes"),
        (lambda: classic("t2", ImageOrientationPatient=None), "left and right are unknown"),
        (lambda: classic("t2", values=np.ones((*GRID.shape, 3), np.uint8)), "colour"),
        (lambda: classic("head", Modality="CT"), "no MR image"),
        (lambda: _shifted(classic("t2"), lambda index: 5 * (index == 3)), "one upright stack"),
    ],
)
def test_an_unusable_series_is_refused_with_the_cause(tmp_path, make, message):
    save(tmp_path, make())
    with pytest.raises(InputError, match=message):
        read_scan(tmp_path)


def test_an_oversized_series_is_refused_from_its_headers(tmp_path):
    slices = classic("t2")
    for one in slices:
        one.Rows = one.Columns = 60000
    save(tmp_path, slices)
    with pytest.raises(InputError, match="the limit is 300,000,000"):
        read_scan(tmp_path)


@pytest.mark.parametrize("form", [list, enhanced])
def test_each_slice_has_its_own_scale(tmp_path, form):
    slices = classic("t2", values=voxels(), RescaleIntercept=-5)
    for slope, one in enumerate(slices, 1):
        one.RescaleSlope = slope
    save(tmp_path, form(slices))
    assert_holds(tmp_path, voxels() * np.arange(1, 7)[:, None, None] - 5)


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize(
    "compress", [id, lambda one: one.compress(uid.RLELossless), lambda one: as_lossless_jpeg(one, 1)]
)
@pytest.mark.parametrize("form", [list, enhanced])
def test_a_file_that_is_cut_short_is_refused(tmp_path, form, compress):
    files = form(classic("t2"))
    for one in files:
        compress(one)
    file = save(tmp_path, files)[0]
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        read_scan(tmp_path)


def test_a_source_leads_back_to_the_files_of_its_series_alone(tmp_path):
    ours = save(tmp_path, classic("t2", 1))
    save(tmp_path, classic("t1", 2), classic("t2", 1, study="b"))
    sources = [study.images["T2"] for study in select(tmp_path).studies]
    files = [sorted(file for stack in stacks_at(source) for file in stack.files) for source in (*sources, ours[3])]
    assert sorted(ours) in files[:2] and files[0] != files[1] and files[2] == sorted(ours)


def test_what_a_killed_conversion_left_goes_at_the_next_and_a_running_one_is_spared(temporary):
    script = (
        f"import os, tempfile; tempfile.tempdir = {str(temporary)!r}\n"
        "from SimpleBADLib.io.scratch import scratch_folder\n"
        "with scratch_folder() as folder: (folder / 'scan').touch(); os._exit(0)"
    )
    with scratch_folder() as running:
        subprocess.run([sys.executable, "-c", script], check=True)
        assert running.is_dir() and list(temporary.glob("*/scan"))
    with scratch_folder():
        assert not list(temporary.glob("*/scan"))
