from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage

from SimpleBADLib.alignment.skull import skull_grid
from SimpleBADLib.alignment.template import template_on
from SimpleBADLib.findings.clusters import clusters_in, find_clusters
from SimpleBADLib.findings.coverage import coverage_notices
from SimpleBADLib.findings.growth import beyond_the_brain, outline_at, refined
from SimpleBADLib.findings.outlines import TOUCHING, Outline
from SimpleBADLib.io.grids import Grid, affine, apply
from SimpleBADLib.io.scans import Scan
from SimpleBADLib.methods.evidence import Evidence
from Testing.template_heads import ball, head, scan_of

BOX, SAME = skull_grid(2), np.eye(4)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.mark.parametrize("seed", range(5))
def test_clusters_are_connected_apart_and_hold_every_strong_voxel(seed):
    scores = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(20, 24, 22)), 1.5).astype(np.float32)
    scores, grid = np.exp(0.9 * scores / scores.std()), Grid((22, 24, 20), np.eye(4))
    clusters = clusters_in(Evidence("any", (), torch.from_numpy(scores), grid, foot=2.0, relative_foot=0.2))
    masks = [cluster.outline.on(grid) for cluster in clusters]
    assert [cluster.strength for cluster in clusters] == sorted((scores[mask].max() for mask in masks), reverse=True)
    assert all(ndimage.label(mask, TOUCHING)[1] == 1 for mask in masks) and np.sum(masks, 0).max() == 1
    assert all(scores[*cluster.peak.astype(int)[::-1]] == cluster.strength >= 3.5 for cluster in clusters)
    assert np.any(masks, 0)[scores >= max(3.5, 0.2 * scores.max())].all()
    assert clusters_in(Evidence("any", (), torch.zeros(grid.shape), grid)) == []


def test_spots_on_a_faint_bridge_are_separate_findings():
    scores = torch.zeros(BOX.shape)
    scores[40, 50, 20:60], scores[40, 50, 20:60:8] = 4.0, 20.0
    assert [cluster.outline.mask.sum() for cluster in clusters_in(Evidence("any", (), scores, BOX))] == [1] * 5


def test_the_first_kind_outlines_a_lesion_and_others_add_strength_or_what_it_missed():
    inner, outer, cyst, other = (
        ball((30, 0, 30), 8),
        ball((30, 0, 30), 9),
        ball((-30, 12, 30), 14),
        ball((-30, 0, 30), 5),
    )
    kinds = [
        Evidence("a", ("FLAIR",), 6.0 * (inner | other), BOX),
        Evidence("b", ("T2",), 9.0 * outer + 7.0 * cyst, BOX),
    ]
    first, second = find_clusters(kinds, lambda cluster: cluster)
    assert (first.strength, first.shown_on, second.strength, second.shown_on) == (9, "FLAIR", 7, "T2")
    np.testing.assert_array_equal(first.outline.on(BOX), inner)
    np.testing.assert_array_equal(second.outline.on(BOX), cyst | other)


def oblique_scan(radius, signal):
    """Thick, tilted slices through a ball at the origin, and the ball."""
    turn = np.array([[1, 0, 0], [0, 0.96, -0.28], [0, 0.28, 0.96]]) * (0.9, 0.9, 3)
    grid = Grid((90, 90, 29), affine(turn, -turn @ (44.5, 44.5, 14)))
    inside = (
        np.linalg.norm(apply(grid.to_world, np.indices(grid.shape).transpose(1, 2, 3, 0)[..., ::-1]), axis=-1) < radius
    )
    values = (np.where(inside, signal, 100) + np.random.default_rng(0).normal(0, 4, grid.shape)).astype(np.float32)
    return Scan(values, np.ones(grid.shape, bool), grid, grid, Path("scan")), inside


@pytest.mark.parametrize(("radius", "signal"), [(3, 160), (9, 50), (18, 140)])
def test_a_click_or_a_coarse_outline_becomes_the_lesion_on_the_scans_own_voxels(radius, signal):
    scan, truth = oblique_scan(radius, signal)
    to_scan = affine(np.eye(3), (5, -7, 3))
    clicked = outline_at(np.array([-5 + radius / 3, 7, -3]), scan, to_scan)
    assert dice(clicked.moved(to_scan).on(scan.grid), truth) > 0.9
    coarse = Outline.of_mask(ball((1, 0, 0), radius).numpy(), BOX)
    assert dice(refined(coarse, scan, SAME, np.sign(signal - 100)).on(scan.grid), truth) > 0.9


def test_a_click_on_nothing_or_outside_the_scan_gives_no_outline():
    scan, _ = oblique_scan(3, 160)
    assert outline_at(np.array([20.0, 20, 0]), scan, SAME) is None
    assert outline_at(np.array([300.0, 0, 0]), scan, SAME) is None


def test_an_outline_follows_a_mass_out_of_the_brain_but_not_into_endless_fat():
    distance, mass = template_on("brain_distance", BOX), ball((24, -14, -46), 12)
    flair, seen = head("FLAIR").nan_to_num(0.1), (mass & (distance < 1)).numpy()
    assert seen.sum() < 0.7 * mass.sum()
    flair[mass] = 1.1
    assert dice(beyond_the_brain(Outline.of_mask(seen, BOX), scan_of(flair), SAME).on(BOX), mass.numpy()) > 0.9
    flair[distance > 1] = 1.1
    np.testing.assert_array_equal(beyond_the_brain(Outline.of_mask(seen, BOX), scan_of(flair), SAME).on(BOX), seen)


def test_a_notice_names_what_a_sequence_misses_and_what_none_covers():
    t1, flair = head("T1"), head("FLAIR")

    def notices():
        scans = {"T1": scan_of(t1), "FLAIR": scan_of(flair)}
        return [notice.text for notice in coverage_notices(scans, dict.fromkeys(scans, SAME))]

    assert notices() == []
    t1[:18] = torch.nan
    (text,) = notices()
    assert text.startswith("T1 covers only part") and "of the cerebellum" in text and "frontal" not in text
    t1[68:] = flair[68:] = torch.nan
    assert notices()[0].startswith("No sequence covers") and "parietal" in notices()[0] and len(notices()) == 2
