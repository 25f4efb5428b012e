"""Each awkward image gives the clean result, or a message that names the cause."""

import struct
import subprocess
import sys
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

import SimpleBADLib
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine, apply
from SimpleBADLib.io.scans import read_scan
from SimpleBADLib.methods.autoencoder.method import split_by_subject
from Testing.io.dicom_files import classic, save


@pytest.fixture(scope="module")
def head():
    return make_study(7, Condition((Blob("oedema", (30.0, -12.0, 28.0), 9),)), ["T1", "T2"])


def nifti(values, grid):
    return nibabel.Nifti1Image(values.T, RAS_TO_LPS @ grid.to_world)


@pytest.fixture(scope="module")
def detect(demo_folder, tmp_path_factory):
    def run(**images):
        folder = tmp_path_factory.mktemp("study") / "Jörg, 頭 [1] (2)"
        folder.mkdir()
        for name, image in images.items():
            nibabel.save(image, folder / f"{name}.nii")
        result = SimpleBADLib.detect(folder, folder / "out", model=demo_folder / "model", methods="cm")
        return nibabel.load(folder / "out" / "cm.nii.gz"), result.records[folder.name]

    return run


@pytest.fixture(scope="module")
def clean(detect, head):
    return detect(T2=nifti(*head.images["T2"]))[0]


def assert_same_map(found, clean, moved=(0, 0, 0), correlation=0.99):
    """In physical space, read by nibabel."""
    scores = clean.get_fdata()
    indices = np.argwhere(scores > 0)
    there = apply(np.linalg.inv(found.affine), apply(clean.affine, indices) + moved)
    theirs = ndimage.map_coordinates(found.get_fdata(), there.T, order=1)
    assert np.corrcoef(np.sqrt(theirs), np.sqrt(scores[tuple(indices.T)]))[0, 1] > correlation


def _with_slope(values, grid):
    image = nifti((values * 2 - 500).astype(np.int16), grid)
    image.header.set_slope_inter(0.5, 250)
    return image


def _with_nan_border(values, grid):
    padded = np.pad(values.astype(np.float32), 3, constant_values=np.nan)
    return nifti(padded, Grid(padded.shape[::-1], grid.to_world @ affine(np.eye(3), -3)))


def _with_long_bright_neck(values, grid):
    padded = np.pad(values, ((70, 0), (0, 0), (0, 0)), "wrap") // 50
    padded[70:] = values
    y, x = np.indices(values.shape[1:])
    padded[:72, np.hypot(x - 48, y - 62) < 28] = 1.5 * values.max()
    return nifti(padded, Grid(padded.shape[::-1], grid.to_world @ affine(np.eye(3), (0, 0, -70))))


@pytest.mark.parametrize(
    "awkward",
    [
        _with_slope,
        _with_nan_border,
        pytest.param(lambda values, grid: nifti(values[None], grid), id="4D with one frame"),
        pytest.param(lambda values, grid: nifti((values - values.mean()) / values.std(), grid), id="normalised"),
        pytest.param(lambda values, grid: nifti(values * 1e-12, grid), id="in m²/s rather than 1e-6 mm²/s"),
    ],
)
def test_an_awkward_image_gives_the_clean_map(detect, clean, head, awkward):
    assert_same_map(detect(T2=awkward(*head.images["T2"]))[0], clean)


@pytest.mark.parametrize("shear", [2e-4, 0.003, 0.2])
def test_a_sheared_sform_without_a_qform_is_followed_exactly(tmp_path, head, shear):
    values, grid = head.images["T2"]
    sheared = Grid(grid.size, grid.to_world @ affine(np.eye(3) + shear * np.eye(3, k=1)))
    image = nifti(values, sheared)
    image.set_qform(None)
    nibabel.save(image, tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    np.testing.assert_allclose(scan.grid.to_world[:3, :3], sheared.to_world[:3, :3], atol=1e-5)
    np.testing.assert_allclose(scan.grid.to_world[:3, 3], sheared.to_world[:3, 3], atol=1e-3)  # it is rounded to 1 µm
    np.testing.assert_array_equal(scan.values, values)


def test_a_long_bright_neck_does_not_move_the_map(detect, clean, head):
    assert_same_map(detect(T2=_with_long_bright_neck(*head.images["T2"]))[0], clean, correlation=0.9)


def test_the_map_follows_an_origin_that_is_200_mm_off(detect, clean, head):
    values, grid = head.images["T2"]
    image = nifti(values, Grid(grid.size, affine(np.eye(3), (200, -200, 200)) @ grid.to_world))
    assert_same_map(detect(T2=image)[0], clean, moved=(-200, 200, 200))


def test_a_map_follows_the_qform_where_slicer_does_and_says_so(detect, clean, head):
    image = nifti(*head.images["T2"])
    image.set_qform(image.affine, "scanner")
    image.set_sform(affine(np.eye(3), (30, 0, 0)) @ image.affine, "aligned")
    found, record = detect(T2=image)
    assert_same_map(found, clean)
    assert any("30 mm apart" in warning for warning in record.warnings)


def test_a_40_mm_slab_is_not_the_reference_beside_a_whole_head(detect, head):
    _, record = detect(T1=nifti(*head.images["T1"]), T2=nifti(*head.images["T2"]).slicer[:, :, 42:62])
    assert record.reference == "T1" and list(record.sequences) == ["T1", "T2"]
    errors = apply(np.array(record.transforms["T2"]) - head.transforms["T2"], np.array([[40, 0, 20], [-40, 40, 20]]))
    assert np.linalg.norm(errors, axis=1).max() < 3
    assert any("not examined" in warning for warning in record.warnings)


@pytest.mark.parametrize(("start", "said"), [(0, "of the head was not examined by CM"), (48, "CM was skipped")])
def test_what_only_cm_leaves_out_is_not_held_against_the_findings(head, demo_folder, start, said):
    t1, t2 = (nifti(*head.images[name]) for name in ("T1", "T2"))
    scans = {"T1": t1.slicer[:, :, start:], "T1ce": t1.slicer[:, :, :45], "T2": t2}
    result = SimpleBADLib.examine(scans, demo_folder / "model", methods="cm,fused")
    messages = " ".join(notice.message for notice in result.notices)
    assert list(result.record.sequences) == list(scans) and result.findings is not None
    assert said in messages and "was not examined:" not in messages


def test_what_is_not_a_head_is_refused(detect, head):
    values, grid = head.images["T2"]
    phantom = np.linalg.norm(np.indices(values.shape).T - np.array(values.shape) / 2, axis=-1).T < 40
    with pytest.raises(InputError, match="cannot be aligned to the template"):
        detect(T2=nifti(phantom * 900.0 + np.random.default_rng(0).rayleigh(20, values.shape), grid))


def test_a_classic_dicom_study_gives_the_maps_of_its_nifti_twin(head, demo_folder, detect, tmp_path, simplebad):
    described = {"T1": "t1_se_tra", "T2": "t2_tse_tra"}
    series = [classic(described[name], number, *image) for number, (name, image) in enumerate(head.images.items(), 2)]
    save(tmp_path / "export", classic("localizer"), *series)
    model = ("--model", demo_folder / "model", "--methods", "cm")
    assert simplebad("detect", tmp_path / "export", "--out", tmp_path / "out", *model)[0] == 0
    twin, _ = detect(**{name: nifti(*image) for name, image in head.images.items()})
    found = nibabel.load(tmp_path / "out" / "cm.nii.gz")
    np.testing.assert_allclose(found.affine, twin.affine, atol=1e-3)
    assert_same_map(found, twin, correlation=0.998)  # the headers round differently, and registration ends at 0.02 mm


@pytest.mark.parametrize(
    ("spacing", "pixel", "message"),
    [
        (0.002, sitk.sitkInt16, "in millimetres"),
        (2, sitk.sitkVectorUInt8, "colour"),
        (2, sitk.sitkComplexFloat32, "complex"),
    ],
)
def test_an_image_of_the_wrong_kind_is_refused(tmp_path, spacing, pixel, message):
    image = sitk.Image((20, 20, 20), pixel)
    image.SetSpacing([spacing] * 3)
    if pixel == sitk.sitkInt16:
        image[5:9, 5:9, 5:9] = 1
        image[6, 6, 6] = 2
    sitk.WriteImage(image, tmp_path / "a.nrrd")
    with pytest.raises(InputError, match=message):
        read_scan(tmp_path / "a.nrrd")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is one of Linux")
def test_an_oversized_header_is_refused_under_a_2_gb_cap(tmp_path):
    raw = bytearray(nibabel.Nifti1Image(np.ones((4, 4, 4), np.float32), np.eye(4)).to_bytes())
    struct.pack_into("<3h", raw, 42, 30000, 30000, 30000)
    (tmp_path / "T1.nii").write_bytes(raw)
    (tmp_path / "T2.nrrd").write_text(
        "NRRD0004\ntype: float\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n"
    )
    (tmp_path / "FLAIR.mha").write_text(
        "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))\n"
        "from SimpleBADLib.cli import main\n"
        "print([main(['register', file, '--out', sys.argv[1]]) for file in sys.argv[2:]])"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "out", *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert run.stdout.strip() == "[2, 2, 2]" and run.stderr.count("the limit is 300,000,000") == 3


def test_the_autoencoder_never_validates_on_a_subject_that_it_trains_on():
    def split(subjects):
        cohort = SimpleNamespace(studies=[SimpleNamespace(subject=name, sequences=["T1"]) for name in subjects])
        region = torch.ones(8, 8, 8, dtype=torch.bool)
        training = split_by_subject(cohort, SimpleNamespace(mean=torch.zeros(1, 512)), region)
        return [
            [subjects[index] for index in side] for side in (training.training_studies, training.validation_studies)
        ]

    training, validation = split("abcabcddab")
    assert validation and not set(training) & set(validation) and len(training + validation) == 10
    with pytest.raises(InputError, match="two subjects"):
        split("aaaaa")
