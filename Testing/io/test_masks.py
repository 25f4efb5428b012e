from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy.spatial.transform import Rotation

from SimpleBADLib.alignment.masks import mask_in_region, place, uncropped
from SimpleBADLib.alignment.registration import Alignment
from SimpleBADLib.alignment.template import model_grid, template_region
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.study_record import Quality
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine, apply
from SimpleBADLib.io.images import to_image, write_image
from SimpleBADLib.io.masks import read_mask
from SimpleBADLib.io.scans import as_scan

PLAIN = Grid((8, 7, 6), affine(np.diag([1.0, 1.5, 3.0]), (4, -9, 2)))
LABELS = np.zeros(PLAIN.shape, dtype=np.uint8)
LABELS[1:3, 1:4, 1:3], LABELS[4, 2:6, 5] = 1, 4
DESCRIPTIONS = """################################################
# IDX   -R-  -G-  -B-  -A--  VIS MSH  LABEL
    0     0    0    0        0  0  0    "Clear Label"
    1   255    0    0     0.50  1  1    "Ödem links"
    4     0  255    0        1  1  1    "enhancing"
"""


def saved(path, values=LABELS, grid=PLAIN):
    write_image(path, values, grid)
    return path


def slicer_segmentation(path, layers, segments):
    """`segments` are (name, label, layer), or only (name,) as Slicer wrote them before 4.11."""
    image = (
        sitk.Compose([to_image(layer, PLAIN) for layer in layers]) if len(layers) > 1 else to_image(layers[0], PLAIN)
    )
    for index, segment in enumerate(segments):
        for key, value in zip(("ID", "Name", "LabelValue", "Layer"), (index, *segment), strict=False):
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(image, str(path))
    return path


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha", ".mhd", ".gipl", ".gipl.gz"])
def test_every_format_of_itk_snap_gives_the_same_mask(tmp_path, suffix):
    mask = read_mask(saved(tmp_path / f"mask{suffix}"))
    assert np.array_equal(mask.inside, LABELS > 0) and mask.grid.to_world == pytest.approx(PLAIN.to_world)


@pytest.mark.parametrize("one", [np.uint8(255), np.float32(0.999), np.float64(1.0004), np.int16(1)])
@pytest.mark.parametrize("labels", [[], ["1"]])
def test_whatever_stands_for_one_is_label_one(tmp_path, one, labels):
    assert np.array_equal(read_mask(saved(tmp_path / "m.nii", (LABELS > 0) * one), labels).inside, LABELS > 0)


@pytest.mark.parametrize("top", [1.0, 255.0])
def test_a_soft_edge_is_cut_at_a_half(tmp_path, top):
    soft = np.linspace(0, 1, LABELS.size).reshape(LABELS.shape)
    assert np.array_equal(read_mask(saved(tmp_path / "m.nrrd", soft * top)).inside, soft >= 0.5)


def test_labels_are_chosen_by_number_or_by_their_name_in_a_description_file(tmp_path):
    path = saved(tmp_path / "seg.nii.gz")
    with pytest.raises(InputError, match="no label names"):
        read_mask(path, ["enhancing"])
    (tmp_path / "all.txt").write_text(DESCRIPTIONS, encoding="utf-8", newline="\r\n")
    assert np.array_equal(read_mask(path, ["4"]).inside, LABELS == 4)
    assert np.array_equal(read_mask(path, ["ödem links"], tmp_path / "all.txt").inside, LABELS == 1)
    (tmp_path / "all.txt").rename(tmp_path / "seg.label")
    assert np.array_equal(read_mask(path, ["1", "Enhancing"]).inside, LABELS > 0)
    with pytest.raises(InputError, match=r"no label 'edema'.*enhancing"):
        read_mask(path, ["edema"])
    with pytest.raises(InputError, match="background"):
        read_mask(path, ["Clear Label"])


def test_overlapping_segments_are_chosen_by_name_and_an_ambiguous_number_is_refused(tmp_path):
    over = np.roll(LABELS == 1, 1, axis=2).astype(np.uint8)
    segments = [("oedema", 1, 0), ("bleed", 4, 0), ("core", 1, 1)]
    path = slicer_segmentation(tmp_path / "s.seg.nrrd", [LABELS, over], segments)
    assert np.array_equal(read_mask(path).inside, LABELS + over > 0)
    assert np.array_equal(read_mask(path, ["Core", "4"]).inside, (over > 0) | (LABELS == 4))
    assert read_mask(path, ["core", "cyst"]).absent == ("cyst",)
    with pytest.raises(InputError, match="'oedema' and 'core'"):
        read_mask(path, ["1"])


def test_segmentations_of_one_layer_and_of_older_slicers_are_read(tmp_path):
    single = slicer_segmentation(tmp_path / "a.seg.nrrd", [LABELS], [("oedema", 1, 0), ("bleed", 4, 0)])
    old = slicer_segmentation(
        tmp_path / "b.seg.nrrd", [np.uint8(n == LABELS) for n in (1, 4)], [("oedema",), ("bleed",)]
    )
    for path in (single, old):
        assert np.array_equal(read_mask(path, ["bleed"]).inside, LABELS == 4)


def test_a_colour_image_is_no_mask(tmp_path):
    with pytest.raises(InputError, match="several values per voxel"):
        read_mask(slicer_segmentation(tmp_path / "rgb.nrrd", [LABELS] * 3, []))


def _pose(degrees, shift):
    return affine(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift)


# The T2 is the reference. The FLAIR is oblique, stored right to left, and the head moved before it.
GRIDS = {
    "T2": Grid((90, 100, 80), affine(np.eye(3) * 2, (-88.3, -90.3, -70.3))),
    "FLAIR": Grid((96, 110, 40), _pose((9, 0, 4), (0, 0, 0)) @ affine(np.diag([-2.0, 2, 4]), (95, -100, -70))),
}
TRANSFORMS = {"T2": _pose((3, 0, -5), (4, -6, 3)), "FLAIR": _pose((0, 4, 2), (-5, 3, 9))}
ALIGNMENT = Alignment("T2", TRANSFORMS, dict.fromkeys(GRIDS, Quality(True, 1, 1, 1)), False)
RIGHT_FRONTAL = np.array([30.0, 20.0, 24.0])


def scans_on(grids):
    rng = np.random.default_rng(0)
    return {name: as_scan(rng.random(grid.shape), grid, Path(name)) for name, grid in grids.items()}


SCANS = scans_on(GRIDS)


def ball(grid, from_template):
    points = apply(np.linalg.inv(from_template) @ grid.to_world, np.indices(grid.shape)[::-1].transpose(1, 2, 3, 0))
    return (np.linalg.norm(points - apply(RAS_TO_LPS, RIGHT_FRONTAL), axis=-1) < 9).astype(np.uint8)


def tight(values, grid):
    box = tuple(slice(axis.min(), axis.max() + 1) for axis in values.nonzero())
    return values[box], grid.cropped(box)


def in_template(path, scans=SCANS, drawn_on=None):
    mask, region = read_mask(path, drawn_on=drawn_on), template_region("brain", 2)
    shares = mask_in_region(
        mask, place(mask.path, mask.grid, scans, ALIGNMENT, mask.drawn_on).transform, region, torch.device("cpu")
    )
    return region.to_volume(shares).numpy()


def miss_in_mm(shares):
    centre = np.average(np.argwhere(shares)[:, ::-1], 0, shares[shares != 0])
    return np.linalg.norm(apply(RAS_TO_LPS @ model_grid(2).to_world, centre) - RIGHT_FRONTAL)


FSL_GRID = Grid((91, 109, 91), RAS_TO_LPS @ affine(np.diag([-2.0, 2, 2]), (90, -126, -72)))
PLACES = {name: (grid, TRANSFORMS[name]) for name, grid in GRIDS.items()} | {
    "template": (model_grid(2), np.eye(4)),
    "template of FSL": (FSL_GRID, np.eye(4)),
    "T2 resampled": (GRIDS["T2"].with_spacing(1.7), TRANSFORMS["T2"]),
}


@pytest.mark.parametrize("name", PLACES)
def test_a_mask_lands_on_its_lesion_wherever_it_was_drawn_and_cropping_changes_nothing(tmp_path, name):
    grid, transform = PLACES[name]
    whole = in_template(saved(tmp_path / "whole.nii.gz", ball(grid, transform), grid))
    cropped = in_template(saved(tmp_path / "crop.nrrd", *tight(ball(grid, transform), grid)))
    assert miss_in_mm(whole) < 0.7
    assert np.abs(cropped - whole).max() < 1e-3


def test_a_crop_of_one_slice_gets_back_the_field_of_its_sequence(tmp_path):
    values = ball(*PLACES["FLAIR"])
    values[np.arange(len(values)) != values.sum((1, 2)).argmax()] = 0
    mask = read_mask(saved(tmp_path / "crop.nrrd", *tight(values, GRIDS["FLAIR"])))
    restored = uncropped(mask, place(mask.path, mask.grid, SCANS, ALIGNMENT))
    assert np.array_equal(restored.inside, read_mask(saved(tmp_path / "whole.nrrd", values, GRIDS["FLAIR"])).inside)


def test_a_gipl_mask_takes_its_orientation_from_the_scan_and_so_keeps_its_side(tmp_path):
    values, grid = ball(*PLACES["FLAIR"]), GRIDS["FLAIR"]
    assert miss_in_mm(in_template(saved(tmp_path / "mask.gipl.gz", values, grid))) < 0.7
    with pytest.raises(InputError, match="no orientation"):
        in_template(saved(tmp_path / "crop.gipl", *tight(values, grid)))


def test_a_mask_that_lost_its_header_is_refused(tmp_path):
    path = saved(tmp_path / "mask.nii", ball(*PLACES["FLAIR"]), Grid(GRIDS["FLAIR"].size, np.eye(4)))
    with pytest.raises(InputError, match=r"size of FLAIR.*elsewhere"):
        in_template(path)


def test_among_sequences_on_one_grid_the_table_or_the_files_name_decides(tmp_path):
    grid = GRIDS["T2"]
    scans, values = scans_on(dict.fromkeys(GRIDS, grid)), ball(grid, TRANSFORMS["FLAIR"])
    unnamed = saved(tmp_path / "mask.nii", values, grid)
    assert "also fits FLAIR" in place(unnamed, grid, scans, ALIGNMENT).doubt
    assert miss_in_mm(in_template(unnamed, scans, "flair")) < 0.7
    assert miss_in_mm(in_template(saved(tmp_path / "p1_FLAIR_seg.nii", values, grid), scans)) < 0.7
    with pytest.raises(InputError, match="none of T2, FLAIR, template"):
        in_template(unnamed, scans, "DWI")


def test_a_mask_on_a_sequence_that_could_not_be_aligned_is_refused():
    failed = Alignment("T2", TRANSFORMS, ALIGNMENT.quality | {"FLAIR": Quality(False, 0, 0, 0)}, False)
    with pytest.raises(InputError, match="drawn on FLAIR, which could not be aligned"):
        place(Path("mask.nii"), GRIDS["FLAIR"], SCANS, failed)
