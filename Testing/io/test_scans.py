import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine, apply
from SimpleBADLib.io.images import read_transform, write_image, write_transform
from SimpleBADLib.io.scans import as_scan, read_scan

VALUES = np.random.default_rng(0).uniform(1, 100, (20, 22, 24)).astype(np.float32)
GRID = Grid((24, 22, 20), affine(np.diag([1.0, 2.0, 3.0]), (5, 6, 7)))


@pytest.mark.parametrize("seed", range(12))
def test_every_voxel_lies_where_nibabel_puts_it(tmp_path, seed):
    rng = np.random.default_rng(seed)
    to_ras = affine(
        Rotation.random(random_state=seed).as_matrix() * [0.8, 1.1, rng.choice([-4, 4])], rng.normal(size=3) * 90
    )
    nibabel.save(nibabel.Nifti1Image(VALUES, to_ras), tmp_path / "a.nii.gz")
    scan = read_scan(tmp_path / "a.nii.gz")
    index = rng.integers(20, size=3)
    (found,) = np.argwhere(scan.values == VALUES[tuple(index)])
    np.testing.assert_allclose(apply(scan.grid.to_world, found[::-1]), apply(RAS_TO_LPS @ to_ras, index), atol=1e-3)


def test_every_format_gives_the_same_scan(tmp_path):
    fingerprints = set()
    for suffix in (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"):
        write_image(tmp_path / f"ä [1], 2{suffix}", VALUES, GRID)
        scan = read_scan(tmp_path / f"ä [1], 2{suffix}")
        np.testing.assert_allclose(scan.grid.to_world, GRID.to_world)
        fingerprints.add(scan.fingerprint)
    assert len(fingerprints) == 1


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept", [0, 0.002, 0.5, 0.99])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    write_image(path, VALUES, GRID)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_scan(path)


def test_a_raw_metaimage_cut_short_is_refused(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(VALUES), tmp_path / "cut.mha")
    (tmp_path / "cut.mha").write_bytes((tmp_path / "cut.mha").read_bytes()[:-4000])
    with pytest.raises(InputError, match=r"cut\.mha"):
        read_scan(tmp_path / "cut.mha")


def test_damage_inside_a_gzip_file_is_refused_and_several_members_are_not(tmp_path):
    write_image(tmp_path / "a.nii", VALUES, GRID)
    raw = (tmp_path / "a.nii").read_bytes()
    (tmp_path / "members.nii.gz").write_bytes(gzip.compress(raw[:9000]) + gzip.compress(raw[9000:]))
    np.testing.assert_array_equal(read_scan(tmp_path / "members.nii.gz").values, VALUES)
    packed = bytearray(gzip.compress(raw))
    packed[20000:20010] = bytes(10)
    (tmp_path / "damaged.nii.gz").write_bytes(packed)
    with pytest.raises(InputError, match=r"damaged\.nii\.gz"):
        read_scan(tmp_path / "damaged.nii.gz")


@pytest.mark.parametrize(
    ("values", "to_ras", "message"),
    [
        (VALUES, None, "left and right are unknown"),
        (VALUES[:, :, :1], np.eye(4), "single slice"),
        (np.stack([VALUES, VALUES], 3), np.eye(4), "several values per voxel"),
        (VALUES * 0 + 7, np.eye(4), "all the same"),
        (VALUES * np.nan, np.eye(4), "not numbers"),
    ],
)
def test_an_unusable_image_is_refused_with_the_cause(tmp_path, values, to_ras, message):
    nibabel.save(nibabel.Nifti1Image(values, to_ras), tmp_path / "a.nii")
    with pytest.raises(InputError, match=message):
        read_scan(tmp_path / "a.nii")


def test_a_4d_file_with_one_frame_is_a_volume(tmp_path):
    nibabel.save(nibabel.Nifti1Image(VALUES.T[..., None], RAS_TO_LPS), tmp_path / "a.nii")
    np.testing.assert_array_equal(read_scan(tmp_path / "a.nii").values, VALUES)


@pytest.mark.parametrize("padding", [0, np.nan, -1.7])
def test_padding_and_defacing_are_not_covered_but_a_black_lesion_is(padding):
    covered = np.zeros(VALUES.shape, dtype=bool)
    covered[2:-3, 1:-1, 4:-2] = True
    covered[:8, :6] = False
    values = np.where(covered, VALUES, padding)
    values[10:13, 10:13, 10:13] = 0
    np.testing.assert_array_equal(as_scan(values, GRID, "a").covered, covered)


def test_a_transform_reads_as_itk_applies_it_and_a_mirror_is_refused(tmp_path):
    transform = sitk.Euler3DTransform((10, 20, 30), 0.1, 0.2, 0.3, (1, 2, 3))
    sitk.WriteTransform(transform, tmp_path / "a.tfm")
    point = np.array([4.0, -50, 6])
    np.testing.assert_allclose(apply(read_transform(tmp_path / "a.tfm"), point), transform.TransformPoint(point))
    write_transform(tmp_path / "mirror.tfm", np.diag([-1.0, 1, 1, 1]))
    with pytest.raises(InputError, match="left and right"):
        read_transform(tmp_path / "mirror.tfm")


def test_the_b_value_comes_from_the_sidecar_or_the_name(tmp_path):
    (tmp_path / "dwi.json").write_text('{"DiffusionBValue": 800}')
    names = {"dwi.nii.gz": 800, "dwi_b1000.nii": 1000, "trace.nii": None, "b12_t1.nii": None}
    for name, b_value in names.items():
        write_image(tmp_path / name, VALUES, GRID)
        assert read_scan(tmp_path / name).b_value == b_value
    assert read_scan(tmp_path / "dwi.nii.gz").description == "axial, 1 × 2 × 3 mm, b = 800"


@pytest.mark.parametrize("side", [1, -1])
def test_a_qform_and_sform_that_mirror_each_other_are_refused(tmp_path, side):
    image = nibabel.Nifti1Image(VALUES, np.diag([side, 1, 1, 1]))
    image.set_qform(image.affine, 1)
    nibabel.save(image, tmp_path / "agreeing.nii")
    assert read_scan(tmp_path / "agreeing.nii").stored_grid.to_world[0, 0] == -side
    image.header.set_qform(np.diag([-side, 1, 1, 1]), 1)
    nibabel.save(image, tmp_path / "mirrored.nii")
    with pytest.raises(InputError, match="mirror images"):
        read_scan(tmp_path / "mirrored.nii")


def test_a_compressed_file_is_read_whole_beside_an_uncompressed_namesake(tmp_path):
    write_image(tmp_path / "a.nii.gz", VALUES, GRID)
    write_image(tmp_path / "a.nii", VALUES[:, :, ::-1], GRID)
    np.testing.assert_array_equal(read_scan(tmp_path / "a.nii.gz").values, VALUES)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        (
            "a.nrrd",
            "NRRD0004\ntype: float\ndimension: 3\nsizes: 24 22 20\nspacings: 1 2 3\nendian: little\nencoding: raw\n\n",
        ),
        ("a.mha", "NDims = 3\nDimSize = 24 22 20\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"),
        ("a.gipl", None),
    ],
)
def test_a_scan_that_states_no_orientation_is_refused(tmp_path, name, header):
    if header:
        (tmp_path / name).write_bytes(header.encode() + VALUES.tobytes())
    else:
        sitk.WriteImage(sitk.GetImageFromArray(VALUES), tmp_path / name)
    with pytest.raises(InputError, match="left and right are unknown"):
        read_scan(tmp_path / name)
