from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from SimpleBADLib.alignment.information import BINS, Objective
from SimpleBADLib.alignment.problem import Problem
from SimpleBADLib.alignment.pyramid import Pyramid
from SimpleBADLib.alignment.registration import register_study
from SimpleBADLib.alignment.samples import template_points
from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from SimpleBADLib.io.grids import Grid, affine, apply
from SimpleBADLib.io.scans import as_scan

CPU = torch.device("cpu")


def register(images, engine="torch", start=None, device=CPU):
    return register_study({name: as_scan(*image, name) for name, image in images.items()}, engine, device, start)


def distance(first, second):
    """The mean over the brain, in millimetres."""
    points = template_points(2)[:2000].numpy()
    return np.linalg.norm(apply(first, points) - apply(second, points), axis=1).mean()


def moved(image, move):
    return image[0], Grid(image[1].size, move @ image[1].to_world)


def a_move(degrees, millimetres):
    return affine(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), millimetres)


@pytest.fixture(scope="module")
def a_head():
    return make_study(1, sequences=("T1", "T2", "FLAIR", "DWI_b0", "DWI", "ADC"))


def assert_equals_with_gradient(objective, plain, transform, tolerance):
    similarity, gradient = objective(transform)
    assert similarity == pytest.approx(plain(transform), rel=1e-5)
    for entry in np.ndindex(3, 4):
        nudge = np.zeros((4, 4))
        nudge[entry] = 1e-5
        slope = (plain(transform + nudge) - plain(transform - nudge)) / 2e-5
        assert gradient[entry] == pytest.approx(slope, rel=0.02, abs=tolerance)


def test_the_information_and_its_gradient_equal_a_plain_transcription(a_head):
    problem = Problem.to_template(Pyramid(as_scan(*a_head.images["T1"], "T1"), CPU))
    level, transform = problem.moving.levels[4], a_head.transforms["T1"] @ a_move((3, 0, 2), (2, 1, -3))
    objective = Objective(problem.samples[4], level, transform)
    window = np.exp(-0.5 * (np.subtract.outer(range(BINS), range(BINS)) / 0.8) ** 2)

    def plain(matrix):
        indices = apply(level.grid.to_index @ matrix, objective.samples.points.double().numpy())
        values = ndimage.map_coordinates(level.bins[0].double().numpy(), indices.T[::-1], order=1, mode="nearest")
        joint = np.zeros((objective.samples.class_count, BINS))
        np.add.at(joint, objective.samples.classes.numpy(), np.maximum(1 - np.abs(values[:, None] - range(BINS)), 0))
        joint = joint @ (window / window.sum(1, keepdims=True)) + 1e-3
        joint /= joint.sum()
        return (joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum()

    assert_equals_with_gradient(objective, plain, transform, tolerance=2e-4)


def test_a_study_is_aligned_repeatably_and_its_diffusion_images_share_a_transform(a_head):
    alignment = register(a_head.images)
    assert alignment.reference == "T2" and not alignment.stripped
    assert distance(alignment.transforms["T2"], a_head.transforms["T2"]) < 1.5
    for name, truth in a_head.transforms.items():
        expected = truth @ np.linalg.inv(a_head.transforms["T2"]) @ alignment.transforms["T2"]
        assert distance(alignment.passed[name], expected) < 0.4
    assert alignment.transforms["ADC"] is alignment.transforms["DWI"] is alignment.transforms["DWI_b0"]
    np.testing.assert_array_equal(register({"T2": a_head.images["T2"]}).transforms["T2"], alignment.transforms["T2"])


@pytest.mark.parametrize("seed", range(4))
def test_a_rigid_move_of_20_degrees_and_30_mm_is_recovered(a_head, seed):
    axis, direction = Rotation.random(2, random_state=seed).apply([1, 0, 0])
    move = a_move(20 * axis, 30 * direction)
    found = register({"T2": a_head.images["T2"], "T1": moved(a_head.images["T1"], move)}).passed
    expected = move @ a_head.transforms["T1"] @ np.linalg.inv(a_head.transforms["T2"]) @ found["T2"]
    assert distance(found["T1"], expected) < 0.5


@pytest.mark.parametrize("degrees", [(35, 0, 0), (0, 0, 180), (-90, 0, 10)])
def test_a_head_in_any_pose_and_place_is_found(a_head, degrees):
    move = a_move(degrees, (200, -150, 90))
    alignment = register({"T1": moved(a_head.images["T1"], move)})
    assert distance(alignment.passed["T1"], move @ a_head.transforms["T1"]) < 1.5


@pytest.mark.parametrize("stripped", [False, True])
@pytest.mark.parametrize("tissue", ["oedema", "fluid"])
def test_a_head_with_a_large_mass_or_cavity_passes(tissue, stripped):
    study = make_study(2, Condition((Blob(tissue, (30, 10, 25), 38),)), ["FLAIR"], stripped=stripped)
    alignment = register(study.images)
    assert alignment.stripped == stripped
    assert distance(alignment.passed["FLAIR"], study.transforms["FLAIR"]) < 2.5


@pytest.mark.parametrize("slope", [0, 0.3])
def test_a_scan_cut_by_zeros_is_not_squeezed(a_head, slope):
    values, grid = a_head.images["T1"]
    z, y, _ = np.indices(values.shape)
    alignment = register({"T1": (values * (z < 62 + slope * (y - 56)), grid)})
    assert distance(alignment.passed["T1"], register({"T1": (values, grid)}).passed["T1"]) < 1
    assert 0.5 < alignment.quality["T1"].coverage < 0.95


def not_a_head(kind, grid):
    noise = np.random.default_rng(0).normal(size=grid.shape)
    ball = np.linalg.norm((np.indices(grid.shape).T - np.array(grid.shape) / 2) / (34, 44, 36), axis=3).T < 1
    return {
        "noise": noise,
        "phantom": ball * (30 + noise),
        "clouds": ball * (1 + 9 * ndimage.gaussian_filter(noise, 3)),
    }[kind]


@pytest.mark.parametrize("kind", ["noise", "phantom", "clouds"])
def test_what_is_not_a_head_matches_neither_the_reference_nor_the_template(a_head, kind):
    grid = a_head.images["T2"][1]
    alignment = register({"T2": a_head.images["T2"], "T1": (not_a_head(kind, grid), grid)})
    assert list(alignment.passed) == ["T2"]
    assert not alignment.identities  # which a scan gets if it fits the template


def test_a_rough_start_finds_a_head_that_the_search_cannot(a_head):
    values, grid = a_head.images["T1"]
    # A bright block far above the head misleads every guess at its centre.
    tall = np.concatenate([values, np.ones_like(values), np.random.default_rng(0).integers(900, 2000, values.shape)])
    images = {"T1": (tall, replace(grid, size=tall.shape[::-1]))}
    start = a_move((8, -5, 6), (6, -8, 5)) @ a_head.transforms["T1"]
    assert distance(register(images, start=start).passed["T1"], a_head.transforms["T1"]) < 1.5


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_gpu_finds_the_same_transforms(a_head):
    on_cpu, on_gpu = register(a_head.images), register(a_head.images, device=torch.device("cuda"))
    for name, transform in on_cpu.transforms.items():
        assert distance(on_gpu.passed[name], transform) < 0.2
