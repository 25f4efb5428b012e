import nibabel
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine
from SimpleBADLib.io.images import write_image
from SimpleBADLib.io.masks import read_mask
from SimpleBADLib.io.scans import read_scan
from Testing.io.dicom_files import classic, save

GRID = Grid((32, 32, 32), affine(np.eye(3) * 4))
RADIUS = np.linalg.norm(np.indices(GRID.shape) - 15.5, axis=0)
HEAD, FLUID, LESION = RADIUS < 14, RADIUS < 6, np.roll(RADIUS, 9, axis=2) < 3
NOISE = np.random.default_rng(0).normal(size=GRID.shape)


def saved(folder, values, form="scan.nii.gz"):
    if form == "DICOM":
        save(folder, classic("flair", values=values, grid=GRID))
        return folder
    write_image(folder / form, values, GRID)
    return folder / form


@pytest.mark.parametrize("form", ["scan.nii.gz", "scan.nrrd", "DICOM"])
@pytest.mark.parametrize(("tissue", "lesion"), [(20000, 40000), (15000, 64000), (31000, 50000)])
def test_unsigned_values_that_were_saved_as_signed_come_back(tmp_path, form, tissue, lesion):
    values = (np.where(LESION, lesion, HEAD * tissue) + np.abs(NOISE) * 300 + 1).astype(np.uint16)
    np.testing.assert_array_equal(read_scan(saved(tmp_path, values.view(np.int16), form)).values, values)


@pytest.mark.parametrize(
    "values",
    [
        HEAD * 20000 + NOISE * 300,
        np.where(HEAD, 20000 + NOISE * 300, -32768),
        np.where(HEAD, gaussian_filter(NOISE, 1) * 40000, 0),
        np.where(FLUID, -9000, HEAD * 600 + np.abs(NOISE) * 30),
        (HEAD * 40000 + np.abs(NOISE) * 300 - 32768),
    ],
)
def test_truly_negative_values_stay(tmp_path, values):
    scan = read_scan(saved(tmp_path, values.astype(np.int16)))
    np.testing.assert_array_equal(scan.values[HEAD], values.astype(np.int16)[HEAD])


@pytest.mark.parametrize("peak", [255, 254, 100, 1000])
@pytest.mark.parametrize("softened", ["smoothed", "averaged"])
def test_a_soft_mask_is_cut_at_a_half_whatever_its_peak(tmp_path, peak, softened):
    shifted = [np.roll(FLUID, shift, (0, 1, 2)) for shift in np.ndindex(2, 2, 2)]
    soft = gaussian_filter(FLUID * 1.0, 1) if softened == "smoothed" else np.mean(shifted, axis=0)
    values = (soft * peak).round().astype(np.uint16)
    np.testing.assert_array_equal(read_mask(saved(tmp_path, values)).inside, values >= values.max() / 2)


@pytest.mark.parametrize(
    "labels",
    [
        HEAD * 2 + FLUID * 2 - LESION,
        HEAD * 50 + FLUID * 150 + LESION * 50,
        (np.arange(32**3).reshape(GRID.shape) % 251 + 5) * (np.indices(GRID.shape) % 4 == 0).all(0),
    ],
)
def test_labels_are_no_soft_mask(tmp_path, labels):
    np.testing.assert_array_equal(read_mask(saved(tmp_path, labels.astype(np.uint8))).inside, labels > 0)


@pytest.mark.parametrize("labels", [LESION, LESION + 4 * FLUID])
def test_a_mask_is_no_scan_whatever_its_name(tmp_path, labels):
    with pytest.raises(InputError, match="as a mask"):
        read_scan(saved(tmp_path, labels.astype(np.uint8), "tumour_FLAIR.nii"))


@pytest.mark.parametrize("form", ["NIfTI", "DICOM"])
@pytest.mark.parametrize(
    ("directions", "b", "with_adc"), [(1, 1000, True), (3, 1000, True), (3, 200, False), (2, 500, False)]
)
def test_an_adc_map_that_is_listed_under_a_b_value_stays_out_of_the_trace(tmp_path, form, directions, b, with_adc):
    adc = HEAD * np.where(FLUID, 3000, np.where(LESION, 400, 800))
    unweighted = HEAD * np.where(FLUID, 3000, 1000) + np.abs(NOISE) * 20 + 20
    weighted = [(unweighted * np.exp(-b * adc * (1 + 0.1 * turn) / 1e6)).astype(np.int16) for turn in range(directions)]
    volumes = [unweighted.astype(np.int16), *weighted, *[adc.astype(np.int16)] * with_adc]
    b_values = [0] + [b] * (len(volumes) - 1)
    if form == "DICOM":
        slices = [
            one for v, b in zip(volumes, b_values, strict=True) for one in classic("dwi", 1, v, GRID, DiffusionBValue=b)
        ]
        for number, one in enumerate(slices):
            one.InstanceNumber = number
        save(tmp_path, slices)
    else:
        nibabel.save(nibabel.Nifti1Image(np.stack(volumes).T, RAS_TO_LPS @ GRID.to_world), tmp_path / "dwi.nii")
        (tmp_path / "dwi.bval").write_text(" ".join(map(str, b_values)))
    trace = np.prod(weighted, axis=0, dtype=float) ** (1 / directions)
    np.testing.assert_allclose(read_scan(select(tmp_path).studies[0].images["DWI"]).values, trace, rtol=1e-5)
