"""A map lies on its lesion, however the scan was stored. Checked with nibabel, which shares no code with ITK."""

import itertools

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

import SimpleBADLib
from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine, apply
from SimpleBADLib.io.images import write_image

LESION_RAS = (30.0, -12.0, 28.0)


@pytest.fixture(scope="module")
def a_scan():
    """A FLAIR with a lesion on the right, and the lesion's centre in RAS."""
    study = make_study(7, Condition((Blob("oedema", LESION_RAS, 9),)), ["FLAIR"])
    values, grid = study.images["FLAIR"]
    to_ras = RAS_TO_LPS @ grid.to_world
    centre = apply(to_ras, np.argwhere(study.mask.T).mean(0))
    assert centre[0] > 15
    return nibabel.Nifti1Image(values.T, to_ras), centre


@pytest.fixture
def detect(demo_folder, tmp_path):
    names = map(str, itertools.count())

    def run(image, **options):
        folder = tmp_path / next(names)
        nibabel.save(image, folder.with_suffix(".nii"))
        source = {"FLAIR": folder.with_suffix(".nii")}
        SimpleBADLib.detect(source, folder, model=demo_folder / "model", methods="cm", maps_only=True, **options)
        return folder

    return run


def hot_spot(folder):
    image = nibabel.load(folder / "cm.nii.gz")
    blurred = ndimage.gaussian_filter(np.minimum(image.get_fdata(), 100), 4 / np.array(image.header.get_zooms()))
    return apply(image.affine, np.argwhere(blurred > 0.8 * blurred.max()).mean(0))


def test_a_lesion_stays_in_place_for_all_48_axis_orders_and_flips(a_scan, detect):
    image, centre = a_scan
    for order in itertools.permutations(range(3)):
        for flips in itertools.product((1, -1), repeat=3):
            stored = image.as_reoriented(np.column_stack([order, flips]))
            assert np.linalg.norm(hot_spot(detect(stored)) - centre) < 2, (order, flips)


@pytest.mark.parametrize("space", ["patient", "reference", "template"])
def test_a_lesion_stays_in_place_in_an_oblique_scan_with_thick_slices(a_scan, detect, space):
    image, centre = a_scan
    axes = Rotation.from_euler("xyz", (25, -15, 30), degrees=True).as_matrix() * (-1.5, 1.5, 5)
    to_ras = affine(axes, axes @ (-70, -75, -19) + (0, -15, 5))
    values = ndimage.affine_transform(
        image.get_fdata(), np.linalg.inv(image.affine) @ to_ras, 0, (140, 150, 38), order=1
    )
    folder = detect(nibabel.Nifti1Image(values, to_ras), space=space)
    assert np.linalg.norm(hot_spot(folder) - (LESION_RAS if space == "template" else centre)) < 3
    written = nibabel.load(folder / "cm.nii.gz")
    if space == "reference":
        assert written.shape == values.shape
        np.testing.assert_allclose(written.affine, to_ras, atol=1e-3)
    else:
        np.testing.assert_allclose(written.header.get_zooms(), 2, atol=1e-4)


def test_a_lesion_stays_in_place_in_a_scan_with_sheared_axes(a_scan, demo_folder, tmp_path):
    image, centre = a_scan
    shear = affine(np.array([[1, 0, 0], [0, 1, 0.2], [0, 0, 1]]), (0, -9, 0))
    values = ndimage.affine_transform(image.get_fdata(), shear, order=1)
    write_image(tmp_path / "FLAIR.nrrd", values.T, Grid(values.shape, RAS_TO_LPS @ image.affine @ shear))
    SimpleBADLib.detect(tmp_path / "FLAIR.nrrd", tmp_path / "out", model=demo_folder / "model", methods="cm")
    assert np.linalg.norm(hot_spot(tmp_path / "out") - centre) < 2


@pytest.mark.parametrize("end", ["top", "bottom", "top, by zeros"])
def test_cropping_30_mm_leaves_the_rest_of_the_map_nearly_unchanged(a_scan, detect, voxels_of, end):
    image, _ = a_scan
    top = np.flatnonzero((image.get_fdata() > 200).sum((0, 1)) > 50)[-1]
    kept = slice(20, None) if end == "bottom" else slice(0, top - 14)
    short = image.slicer[:, :, kept]
    if "zeros" in end:
        short = nibabel.Nifti1Image(image.get_fdata() * (np.arange(image.shape[2]) < kept.stop), image.affine)
    whole, cropped = (detect(scan, space="reference") for scan in (image, short))
    examined = voxels_of(cropped / "examined.nii.gz") > 0
    scores = voxels_of(cropped / "cm.nii.gz")
    assert not scores[~examined].any()
    if "zeros" in end:
        assert not examined[kept.stop + 1 :].any()
        examined, scores = examined[kept], scores[kept]
    before, after = np.sqrt(voxels_of(whole / "cm.nii.gz")[kept][examined]), np.sqrt(scores[examined])
    assert np.corrcoef(before, after)[0, 1] > 0.95
    assert np.median(np.abs(before - after)) < 0.15  # standard deviations


def test_registered_images_are_what_itk_makes_of_the_transforms(demo_folder, tmp_path):
    study = demo_folder / "cohort" / "tumour"
    record = SimpleBADLib.register(study, tmp_path, spacing=2).records["tumour"]
    assert (record.reference, list(record.sequences)) == ("T2", ["T1", "T1ce", "T2", "FLAIR"])
    for name, source in record.sequences.items():
        ours = sitk.ReadImage(tmp_path / f"{name}.nii.gz")
        theirs = sitk.Resample(
            sitk.ReadImage(source, sitk.sitkFloat32), ours, sitk.ReadTransform(tmp_path / f"{name}.tfm")
        )
        inner = np.s_[10:-10, 10:-10, 10:-10]
        # At the steepest edge, this is a displacement of two thousandths of a voxel. A grid is rounded to 1 µm.
        np.testing.assert_allclose(sitk.GetArrayFromImage(ours)[inner], sitk.GetArrayFromImage(theirs)[inner], atol=1)
