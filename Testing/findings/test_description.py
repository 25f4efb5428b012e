import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from SimpleBADLib.alignment.template import model_grid, template_on
from SimpleBADLib.findings.description import axial_diameter_of, describe, diameter_of
from SimpleBADLib.findings.outlines import Outline, label_image, outlines_in
from SimpleBADLib.findings.regions import PARTS, REGIONS, atlas, labels_at, region_of, side_of
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine, apply


def a_ball(centre_ras, radius):
    """In the template."""
    size = 2 * radius + 1
    grid = Grid((size,) * 3, RAS_TO_LPS @ affine(np.eye(3), np.array(centre_ras) - radius))
    return Outline(np.square(np.indices(grid.shape) - radius).sum(0) <= radius**2, grid)


def a_pose(rng):
    return affine(Rotation.random(random_state=rng).as_matrix(), rng.uniform(-3, 3, 3))


@pytest.mark.parametrize(
    ("mni", "side", "region"),
    [
        ((-12, -18, 8), "left", "thalamus"),
        ((26, 4, 0), "right", "putamen"),
        ((-13, 14, 8), "left", "caudate nucleus"),
        ((27, -20, -16), "right", "hippocampus"),
        ((-22, -14, 8), "left", "internal capsule"),
        ((0, -26, -34), "midline", "pons"),
        ((0, -42, -56), "midline", "medulla"),
        ((0, -38, 16), "midline", "corpus callosum"),
        ((46, -70, -30), "right", "cerebellar hemisphere"),
        ((-24, 22, 26), "left", "frontal white matter"),
        ((-8, 6, 18), "left", "lateral ventricle"),
        ((46, 34, 48), "right", "extra-axial over the frontal lobe"),
    ],
)
def test_landmarks_of_the_template_get_their_side_and_name(mni, side, region):
    points = a_ball(mni, 2).points
    assert (side_of(points), region_of(labels_at(points)).split(", ")[0]) == (side, region)


def test_the_atlas_lies_on_the_templates_tissues_and_uses_every_name():
    labels, grid = atlas()
    assert np.allclose(grid.to_world, model_grid(2).to_world) and set(np.unique(labels)) == set(range(len(REGIONS)))
    for tissue, names in (("csf", PARTS["ventricles"]), ("wm", ["frontal white matter"]), ("gm", ["hippocampus"])):
        assert template_on(tissue, grid).numpy()[np.isin(labels, list(map(REGIONS.index, names)))].mean() > 0.6


def test_a_large_finding_is_named_by_its_lobes_and_one_across_the_midline_is_bilateral():
    assert set(region_of(labels_at(a_ball((44, -20, 12), 28).points)).split(", ")) >= {"temporal lobe", "parietal lobe"}
    assert side_of(a_ball((0, 24, 12), 25).points) == "bilateral"
    assert side_of(a_ball((18, 24, 12), 25).points) == "right"


def test_a_finding_is_measured_in_the_patient_and_placed_in_the_template():
    to_patient = affine(np.diag([-0.5, -0.5, 0.5]), (10, 20, 30))  # half the size, and turned to face the other way
    peak = apply(to_patient @ RAS_TO_LPS, np.array([-24.0, 22, 26]))
    deviations = {"T1": -2.34, "T2": np.nan, "FLAIR": 6.06}
    finding = describe(1, a_ball((-24, 22, 26), 10).moved(to_patient), peak, to_patient, 7, deviations)
    assert (finding.side, finding.peak_mni, finding.peak_ras) == ("left", [-24, 22, 26], [2, -31, 43])
    assert finding.volume_ml == pytest.approx(4 / 3 * np.pi * 0.5**3, rel=0.02) and finding.diameter_mm == 10.5
    assert list(finding.deviations.items()) == [("FLAIR", 6.1), ("T1", -2.3)]


@pytest.mark.parametrize("seed", range(5))
def test_the_diameter_is_the_longest_distance(seed):
    rng = np.random.default_rng(seed)
    outline = Outline(rng.random((9, 14, 20)) < 0.1, Grid((20, 14, 9), a_pose(rng)))
    assert diameter_of(outline) == pytest.approx(pdist(outline.points).max() + 1, rel=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_the_axial_diameter_is_the_longest_within_a_connected_part_of_a_slice_however_the_axes_are_stored(seed):
    rng = np.random.default_rng(seed)
    mask = ndimage.gaussian_filter(rng.normal(size=(9, 30, 24)), 1.5) > 0.05
    tilt = affine(Rotation.from_rotvec(rng.uniform(-0.3, 0.3, 3)).as_matrix())
    grid = Grid((24, 30, 9), tilt @ affine(np.diag([0.5, 0.9, 5])))
    slices = [ndimage.label(plane, np.ones((3, 3))) for plane in mask]
    parts = [np.argwhere(labels == number) for labels, count in slices for number in range(1, count + 1)]
    longest = max(pdist(part * (0.9, 0.5)).max(initial=0) for part in parts) + 0.5
    sagittal = Outline(mask.transpose(2, 1, 0), Grid((9, 30, 24), grid.to_world[:, [2, 1, 0, 3]]))
    for outline in (Outline(mask, grid), sagittal):
        assert axial_diameter_of(outline) == pytest.approx(longest, rel=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_no_finding_vanishes_between_thick_slices_or_under_another(seed):
    rng = np.random.default_rng(seed)
    thick = Grid((20, 20, 10), a_pose(rng) @ affine(np.diag([3, 3, 6.0]), (-30, -30, -30)))
    centres = rng.uniform(-6, 6, (20, 3))
    outlines = {1: a_ball((0, 0, 0), 6)} | {number: a_ball(centre, 0) for number, centre in enumerate(centres, 2)}
    found = outlines_in(label_image(outlines, thick), thick)
    assert found.keys() == outlines.keys()
    assert all(np.linalg.norm(found[number].middle - outlines[number].middle) < 8 for number in found)


def test_an_outline_keeps_its_place_and_volume_on_an_oblique_grid():
    ball, grid = a_ball((8, -3, 5), 9), Grid((60,) * 3, a_pose(np.random.default_rng(0)) @ affine(np.eye(3), -30))
    points = outlines_in(label_image({3: ball}, grid), grid)[3].points
    assert np.allclose(points.mean(0), (-8, 3, 5), atol=0.1) and len(points) == pytest.approx(ball.mask.sum(), rel=0.02)
