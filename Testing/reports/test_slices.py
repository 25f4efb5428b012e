import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from SimpleBADLib.io.grids import Grid, affine, apply
from SimpleBADLib.io.images import write_image
from SimpleBADLib.io.scans import as_scan, read_scan
from SimpleBADLib.io.voxel_layouts import voxel_layout
from SimpleBADLib.reports.slices import AXIAL, CORONAL, SAGITTAL, Layer, Slices, View
from Testing.io.dicom_files import classic, enhanced, save

MARK = np.array([-30.0, -20.0, 24.0])  # in the template: on the right, in front and above
EVERY_ORDER = list(itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)))


def marked(order=(0, 1, 2), signs=(1, 1, 1), from_template=None, spacing=(4, 4, 8), size=(30, 34, 15)):
    """Voxels in any stored order, with one bright voxel near MARK. Gives its stored index too."""
    linear = (np.diag(spacing) * signs)[:, order]
    size = np.array(size)[list(order)]
    grid = Grid(tuple(size.tolist()), affine(linear, -linear @ (size - 1) / 2))
    index = apply(grid.to_index, MARK if from_template is None else apply(from_template, MARK)).round().astype(int)
    values = (100 + np.indices(grid.shape).sum(0)).astype(np.int16)
    values[tuple(index[::-1])] = 3000
    return values, grid, index


def slices_of(scan, from_template=None):
    from_template = np.eye(4) if from_template is None else from_template
    return Slices("T1", scan, from_template, voxel_layout(scan, from_template))


def brightest(picture):
    rows, columns = np.nonzero(np.asarray(picture) >= 0.95 * np.max(picture))
    return np.array([columns.mean(), rows.mean()]) + 0.5


@pytest.mark.parametrize("roll", [0, 90])
def test_right_and_front_are_on_the_left_however_the_scan_is_stored_or_the_patient_lay(roll):
    turn = affine(Rotation.from_euler("z", roll, degrees=True).as_matrix())
    for order, signs in EVERY_ORDER:
        values, grid, index = marked(order, signs, turn)
        slices = slices_of(as_scan(values, grid, Path("T2")), turn)
        x, y, z = point = apply(np.linalg.inv(turn) @ grid.to_world, index)
        for plane, expected in ((AXIAL, (x, y)), (CORONAL, (x, -z)), (SAGITTAL, (y, -z))):
            view = View(slices, plane, slices.index_at(plane, point), np.zeros(3), 100, (100, 100))
            mark = Layer.on(values == 3000, grid, turn)
            for found in (brightest(view.grey()), view.pixel_at(point), brightest(view.sample(mark, step=1))):
                assert np.allclose(found, np.add(expected, 50), atol=1.1), (order, signs, plane)


def test_a_files_slices_count_from_one_in_its_own_order():
    for order, signs in EVERY_ORDER:
        values, grid, index = marked(order, signs)
        slices = slices_of(as_scan(values, grid, Path("T2")))
        assert slices.plane == AXIAL and slices.number_at(MARK) == f"slice {index[order.index(2)] + 1}/15"
        assert slices.numbering == ("from below" if signs[2] > 0 else "from above")


def test_thick_slices_are_shown_as_acquired_and_thin_ones_axially():
    thick = slices_of(as_scan(*marked(spacing=(4, 8, 4), size=(30, 15, 30))[:2], Path("T2")))
    assert (thick.plane, thick.is_reformatted, thick.numbering) == (CORONAL, False, "from the front")
    values, grid, index = marked((1, 2, 0), (-1, 1, 1), spacing=(2, 2, 2), size=(41, 41, 41))
    thin = slices_of(as_scan(values, grid, Path("T2")))
    assert (thin.plane, thin.numbering) == (AXIAL, "from the left")
    assert thin.number_at(MARK) == f"sagittal slice {index[2] + 1}/41" == "sagittal slice 36/41"


@pytest.mark.parametrize("form", ["classic", "enhanced"])
@pytest.mark.parametrize("signs", [(1, 1, 1), (1, 1, -1), (-1, 1, 1)])
def test_dicom_slices_have_the_numbers_that_a_pacs_shows(tmp_path, form, signs):
    values, grid, index = marked(signs=signs)
    series = classic("T2", 7, values, grid)
    for image, number in zip(series, [*range(101, 116, 2), *range(102, 116, 2)], strict=True):  # interleaved
        image.InstanceNumber = number
    save(tmp_path, series if form == "classic" else enhanced(series))
    expected = series[index[2]].InstanceNumber if form == "classic" else index[2] + 1
    assert slices_of(read_scan(tmp_path)).number_at(MARK) == f"series 7, image {expected}"


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [(list(range(15, 0, -1)), "image 5"), ([1] * 15, "slice 11/15"), ([1, 2], "slice 11/15"), ("1", "slice 11/15")],
)
def test_a_sidecar_gives_the_numbers_if_each_slice_has_its_own(tmp_path, numbers, expected):
    write_image(tmp_path / "T2.nrrd", *marked()[:2])
    (tmp_path / "T2.json").write_text(f'{{"SeriesNumber": 7, "InstanceNumbers": {numbers}}}')
    assert slices_of(read_scan(tmp_path / "T2.nrrd")).number_at(MARK) == f"series 7, {expected}"


def test_pictures_leave_out_the_face():
    everywhere = np.random.default_rng(0).uniform(1, 2, (40, 40, 40))
    slices = slices_of(as_scan(everywhere, Grid((40, 40, 40), affine(np.eye(3) * 8, -160)), Path("T1")))
    sagittal = np.asarray(View(slices, SAGITTAL, 20, np.array([0, 17, 8]), 200, (200, 200)).grey())
    assert sagittal[-35:, :45].max() < 5 and sagittal[50:100, 50:100].mean() > 50


def test_tissue_is_mid_grey_beside_bright_fluid_so_that_a_low_adc_shows():
    values = np.random.default_rng(0).choice([800.0, 3200.0], (40, 40, 40), p=[0.8, 0.2])
    values[20, 18:22, 18:22] = 500
    scan = as_scan(values + np.indices(values.shape)[2], Grid((40, 40, 40), affine(np.eye(3) * 4, -80)), Path("ADC"))
    slices = Slices("ADC", scan, np.eye(4), voxel_layout(scan, np.eye(4)))
    grey = np.asarray(slices.grey(AXIAL, 20, np.array([10, 10, 30, 30]), None), int)
    assert 90 < np.median(grey) < 130 and np.median(grey) - grey[10, 10] > 30
