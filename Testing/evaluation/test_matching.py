from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from SimpleBADLib.evaluation.agreement import intraclass_correlation, operating_points, volume_agreement
from SimpleBADLib.evaluation.lesions import Lesions, size_class
from SimpleBADLib.evaluation.matching import Detections, Matches, match
from SimpleBADLib.evaluation.study_measures import RowMeasures, StudyMeasures
from SimpleBADLib.io.grids import Grid, affine

CUBE = np.ones((3, 3, 3))


def test_lesions_are_counted_on_the_masks_grid_and_found_through_its_placement():
    inside = np.zeros((20, 20, 20), dtype=bool)
    inside[2:8, 2:8, 2:8] = inside[8, 8, 8] = inside[15:18, 3:6, 11:14] = inside[12, 16, 2] = True
    model = Grid((12, 12, 12), affine(2 * np.eye(3)))
    lesions = Lesions.of(inside, Grid((20, 20, 20), np.eye(4)), affine(np.eye(3), (-4, 0, 0)), model)
    assert lesions.volumes_ml == pytest.approx([0.217, 0.001, 0.027])
    assert [size_class(volume) for volume in lesions.volumes_ml[lesions.counted]] == ["small", "tiny"]
    scores = np.zeros((12, 12, 12))
    scores[8, 2, 8:10] = scores[2, 2, 4] = 3  # the single voxel is too small to be a finding
    scores[6, 8, 3:5] = 2  # it touches a speck, which is no lesion, and so is not false
    matches, _, volume_ml = match(Detections.above(scores, model, 1), 1, lesions)
    assert matches == Matches([2, 3], [True, True], [-np.inf, 3]) and volume_ml == pytest.approx(0.032)


@pytest.mark.parametrize("seed", range(5))
def test_the_measures_equal_their_definitions(seed):
    rng, grid = np.random.default_rng(seed), Grid((30, 28, 12), affine(np.diag([1.0, 1, 4])))
    truth, noise = (ndimage.gaussian_filter(rng.normal(size=grid.shape), (0.4, 1.2, 1.2)) for _ in range(2))
    mask, labels = truth > 0.4, ndimage.label(truth + noise > 0.55, CUBE)[0]
    strengths = np.sort(rng.uniform(3.5, 8, labels.max()))[::-1]
    matches, dice, volume_ml = match(Detections(labels, grid, strengths), 5, Lesions.of(mask, grid, np.eye(4), grid))

    findings = [labels == number for number, strength in enumerate(strengths, 1) if strength >= 5]
    parts, found = ndimage.label(mask, CUBE)[0], np.any(findings, 0)
    lesions = [parts == number for number in range(1, parts.max() + 1) if 4 * (parts == number).sum() >= 14]
    sensitivity = np.mean([(lesion & found).any() for lesion in lesions])
    false = sum(not (finding & mask).any() for finding in findings)
    assert 0 < sensitivity < 1 and 0 < false < len(findings) and len(lesions) < parts.max()
    assert (matches.sensitivity(5), matches.false_findings(5)) == (sensitivity, false)
    assert matches.f1(5) == pytest.approx(2 / (1 / sensitivity + 1 / (1 - false / len(findings))))
    assert matches.first_is_true(5) == (findings[0] & mask).any()
    assert dice == pytest.approx(2 * (found & mask).sum() / (found.sum() + mask.sum()))
    assert volume_ml == pytest.approx(0.004 * found.sum())
    assert (matches.sensitivity(9), matches.f1(9), matches.first_is_true(9)) == (0, 0, False)


def test_a_rounded_strength_stays_on_its_side_of_the_threshold():
    record = SimpleNamespace(findings=[SimpleNamespace(strength=5.0)], candidates=[SimpleNamespace(strength=5.01)])
    images = [np.array([[[1, 0, 0]]], np.uint8), np.array([[[2, 2, 0]]], np.uint8)]
    listed = Detections.listed(record, images, Grid((3, 1, 1), np.eye(4)), 5.004)
    assert listed.labels.tolist() == [[[1, 2, 0]]] and (listed.strengths >= 5.004).tolist() == [True, False]


def test_the_curve_needs_no_healthy_study_and_counts_theirs_apart():
    def study(label, dice, *matches):
        return StudyMeasures("", label, 1, "", [], {"fused": RowMeasures(0, dice=dice, matches=Matches(*matches))})

    patients = [
        study("pathological", 0.5, [8, 6, 4], [True, False, True], [8, 4]),
        study("pathological", 0, [6], [False], [-np.inf]),
    ]
    points = [tuple(vars(point).values()) for point in operating_points(patients, "fused")]
    assert points == [(8, 0.25, 0, None), (6, 0.25, 1, None), (4, 0.5, 1, None)]
    with_controls = operating_points([*patients, study("healthy", np.nan, [6, 4])], "fused")
    assert [point.false_findings for point in with_controls] == [0, 1, 2]


def test_volume_agreement_equals_the_analysis_of_variance():
    volumes = np.array([[2, 1.5], [10, 12], [50, 30], [5, 0], [20, 21]])
    rows, columns = 2 * volumes.mean(1).var(ddof=1), 5 * volumes.mean(0).var(ddof=1)
    error = np.square(volumes - volumes.mean(0) - volumes.mean(1, keepdims=True) + volumes.mean()).sum() / 4
    agreement = volume_agreement(volumes, seed=0)
    assert agreement["volume_icc"].value == pytest.approx((rows - error) / (rows + error + 2 * (columns - error) / 5))
    assert agreement["volume_error"].low < agreement["volume_error"].value == pytest.approx(0.25)
    assert intraclass_correlation(volumes[:, [0, 0]]) == 1 and set(volume_agreement(volumes[:2], 0)) == {"volume_error"}
