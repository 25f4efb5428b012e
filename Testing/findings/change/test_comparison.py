"""The comparison of two aligned exams, on generated FLAIR whose lesions and outlines are known."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from SimpleBADLib.alignment.optimiser import about
from SimpleBADLib.alignment.template import template_image
from SimpleBADLib.findings.change.comparison import Comparison, Exam
from SimpleBADLib.findings.change.intensities import _interpolated
from SimpleBADLib.findings.change.lattice import lattice_of, lattice_points, resized, shape_at
from SimpleBADLib.findings.change.resolution import PlacedScan
from SimpleBADLib.findings.change.scores import CLEAR
from SimpleBADLib.findings.clusters import Cluster
from SimpleBADLib.findings.outlines import Outline
from SimpleBADLib.io.grids import Grid, affine, apply
from SimpleBADLib.io.scans import as_scan
from Testing.devices.simulated_gpu import DEVICE, SimulatedGpu

CPU = torch.device("cpu")
GRID = Grid((84, 100, 56), affine(np.diag([2.0, 2.0, 3.0]), (-83, -82, -74)))
POINTS = apply(GRID.to_world, np.indices(GRID.shape)[::-1].transpose(1, 2, 3, 0))
TURN = about(GRID.centre, Rotation.from_rotvec([6, -3, 4], degrees=True).as_matrix(), np.array([1.0, -2.0, 1.5]))

# By name: a place in white matter (LPS), and the radius then and now. A lesion in `UNLISTED` is in neither exam's list.
LESIONS = {
    "new": ((-26, -20, 24), 0, 4),
    "resolved": ((26, -20, 24), 4, 0),
    "enlarged": ((-28, 20, 33), 7, 7 * 1.35 ** (1 / 3)),
    "smaller": ((28, 20, 33), 7, 5),
    "stable": ((30, 56, 20), 6, 6),
    "faint": ((-30, 56, 24), 0, 2.2),
    "adjoining": ((33, 45.5, 25), 0, 3.5),
}
UNLISTED = {"faint", "adjoining"}


def head_at(points, balls):
    white, grey = (template_image(name) for name in ("wm", "gm"))
    indices = apply(white[1].to_index, points).transpose(3, 0, 1, 2)[::-1]
    flair = ndimage.map_coordinates(0.1 + 0.4 * white[0] + 0.56 * grey[0], indices, order=1)
    for centre, radius in balls:
        flair += np.clip((radius - np.linalg.norm(points - centre, axis=-1)) / 2 + 0.5, 0, 1) * (0.9 - flair)
    return flair


def cluster(centre, radius):
    outline = Outline.of_mask(np.linalg.norm(POINTS - centre, axis=-1) <= radius, GRID)
    return Cluster(outline, np.array(centre, float), 9.0, "FLAIR")


def exam_of(values, motion, clusters, seed):
    noisy = np.abs(values + 0.012 * np.random.default_rng(seed).standard_normal(values.shape)) * (values != 0)
    return Exam({"FLAIR": PlacedScan(as_scan(noisy, GRID, Path("FLAIR")), motion)}, clusters)


def distorted(points):
    return GRID.centre + (points - GRID.centre) / 1.015 + np.sin(points[..., [1, 2, 0]] / 40) * [0.8, 0.8, 0]


@cache
def exams():
    """The prior is from another scanner: turned, 1.5% larger, bent, shaded, and with other contrast and units."""
    balls = [{name: (place, radii[at]) for name, (place, *radii) in LESIONS.items() if radii[at]} for at in (0, 1)]
    listed = [[cluster(*ball) for name, ball in own.items() if name not in UNLISTED] for own in balls]
    seen = distorted(apply(np.linalg.inv(TURN), POINTS))
    prior = 1.5 * head_at(seen, balls[0].values()) ** 1.2 * (1 + 0.2 * np.sin(POINTS[..., 1] / 60))
    return exam_of(prior, TURN, listed[0], 0), exam_of(head_at(POINTS, balls[1].values()), np.eye(4), listed[1], 1)


@cache
def compared():
    return Comparison.of(*exams(), 5.0, CPU)


def by_lesion(comparison):
    findings = [verdict for verdict in comparison.verdicts if verdict.is_finding]
    names = [min(LESIONS, key=lambda name: np.linalg.norm(one.cluster.peak - LESIONS[name][0])) for one in findings]
    assert len(set(names)) == len(names)
    return dict(zip(names, findings, strict=True))


def changes(comparison):
    return {name: verdict.change for name, verdict in by_lesion(comparison).items()}


EXPECTED = {name: "new" if name in UNLISTED else name for name in LESIONS}


def test_each_lesion_gets_its_change_and_nothing_else_has_one():
    assert changes(compared()) == EXPECTED


@pytest.mark.parametrize("name", ["enlarged", "smaller", "stable"])
def test_the_ratio_of_the_volumes_is_measured_from_the_images(name):
    verdict, (_, then, now) = by_lesion(compared())[name], LESIONS[name]
    assert verdict.cluster.outline.volume_mm3 / verdict.prior_volume_mm3 == pytest.approx((now / then) ** 3, rel=0.15)


def test_the_map_is_positive_where_more_abnormal_now():
    change = compared().change
    at = {name: apply(lattice_of(change).to_index, np.array(place)).round() for name, (place, *_) in LESIONS.items()}
    values = {name: change[tuple(index.astype(int)[::-1])] for name, index in at.items()}
    assert values["new"] > CLEAR and values["resolved"] < -CLEAR and abs(values["stable"]) < CLEAR


def test_the_scanners_scale_and_distortion_are_recovered():
    pair = compared().pairs["FLAIR"]
    voxels = pair.normal.flatten().nonzero()[::50, 0]
    wanted = lattice_points(pair.normal.shape, CPU)[voxels].numpy()
    before, after = (
        np.linalg.norm(distorted(points) - wanted, axis=1).mean()
        for points in (wanted, pair.distortion.points(pair.normal.shape, voxels).numpy())
    )
    assert before > 1 and after < 0.25


def test_swapping_the_exams_swaps_each_change_also_on_a_gpu():
    with SimulatedGpu().plugged_in() as gpu:
        swapped = Comparison.of(*exams()[::-1], 5.0, DEVICE)
    opposite = {"new": "resolved", "resolved": "new", "enlarged": "smaller", "smaller": "enlarged", "stable": "stable"}
    assert not gpu.faults and changes(swapped) == {name: opposite[change] for name, change in EXPECTED.items()}


def test_a_lesion_that_one_list_lacks_is_stable_if_both_images_show_it():
    then, now = exams()
    for lists in ((then.clusters[:-1], now.clusters), (then.clusters, now.clusters[:-1])):
        comparison = Comparison.of(Exam(then.scans, lists[0]), Exam(now.scans, lists[1]), 5.0, CPU)
        assert changes(comparison)["stable"] == "stable"


def test_what_one_exam_does_not_cover_is_never_new_or_resolved():
    then, now = exams()
    behind = exam_of(now.scans["FLAIR"].scan.values * (POINTS[..., 1] > 0), np.eye(4), now.clusters[1:], 2)
    cut_now = Comparison.of(then, behind, 5.0, CPU)
    assert not {"new", "resolved"} & changes(cut_now).keys() and len(cut_now.missed) == 1
    assert changes(Comparison.of(behind, then, 5.0, CPU))["resolved"] == "not compared"


def test_the_broken_line_is_numpys_and_goes_on_straight():
    knots, targets = torch.tensor([0.0, 1, 1.5, 3]), torch.tensor([0.2, 1, 2, 2.6])
    values = torch.linspace(0, 3, 31)
    np.testing.assert_allclose(_interpolated(values, knots, targets), np.interp(values, knots, targets), atol=1e-6)
    assert _interpolated(torch.tensor([4.0, -1.0]), knots, targets).tolist() == pytest.approx([3.0, -0.6])


@pytest.mark.parametrize("spacing", [2, 6.7, 12])
def test_a_point_keeps_its_place_on_every_lattice(spacing):
    def x_of(volume):
        grid = lattice_of(volume)
        return torch.tensor(grid.to_world[0, 0] * np.arange(grid.size[0]) + grid.to_world[0, 3]).float()

    source = torch.zeros(shape_at(4))
    moved = resized(source + x_of(source), shape_at(spacing))
    torch.testing.assert_close(moved[0, 0, 1:-1], x_of(moved)[1:-1], atol=0.3, rtol=0)
