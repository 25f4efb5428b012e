import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from SimpleBADLib.alignment.skull import inside_skull, skull_box, skull_grid
from SimpleBADLib.alignment.template import model_grid, template_on
from SimpleBADLib.findings.clusters import find_clusters
from SimpleBADLib.io.grids import RAS_TO_LPS, apply
from SimpleBADLib.methods.fused import volumes
from SimpleBADLib.methods.fused.anatomy import fit_anatomy
from SimpleBADLib.methods.fused.deviations import SCALES, Deviations
from SimpleBADLib.methods.fused.examination import Scoring, examine
from SimpleBADLib.methods.fused.regression import least_squares, robust_fit
from SimpleBADLib.methods.fused.settings import DEFAULTS, usual_threshold
from SimpleBADLib.methods.fused.site import SiteSums
from SimpleBADLib.methods.fused.study import template_anatomy
from SimpleBADLib.methods.fused.tissues import TissueMixture, class_priors
from SimpleBADLib.methods.protocol import NotApplicableError

CPU = torch.device("cpu")
THRESHOLD = usual_threshold(["FLAIR"])
TISSUES = {"T1": (0.8, 0.55, 0.15), "FLAIR": (0.5, 0.66, 0.1), "T1ce": (0.72, 0.55, 0.16)}


def head(name, spacing=2):
    """The template's brain on the fused method's box, with noise."""
    white, grey = (template_on(tissue, skull_grid(spacing)) for tissue in ("wm", "gm"))
    values = torch.tensordot(torch.tensor(TISSUES[name]), torch.stack([white, grey, (1 - white - grey).clamp(0)]), 1)
    values += 0.03 * torch.randn(values.shape, generator=torch.Generator().manual_seed(len(name)))
    return values.masked_fill(~inside_skull(spacing).mask[skull_box(spacing)], torch.nan)


def offsets_from(ras, spacing=2):
    grid = skull_grid(spacing)
    centre = torch.from_numpy(apply(grid.to_index @ RAS_TO_LPS, np.array(ras, float))[::-1].copy()).float()
    return (volumes.indices_of(torch.Size(grid.shape), CPU) - volumes.per_channel(centre)) * spacing


def ball(ras, radius, spacing=2):
    return offsets_from(ras, spacing).norm(dim=0) <= radius


def scores_of(scans, spacing=2):
    examination, _ = examine(torch.stack(list(scans.values())), list(scans), spacing, template_anatomy(CPU))
    return Scoring(examination, None, []).map(spacing)


def findings_in(scores, lesions):
    """For each finding, which of the lesions holds its peak."""
    peaks = [cluster.peak for cluster in find_clusters(scores.numpy(), THRESHOLD)]
    return sorted(next((name for name, own in lesions.items() if own.flatten()[peak]), "false") for peak in peaks)


def test_dark_midline_and_symmetric_lesions_are_found_and_nothing_else():
    lesions = {
        "dark": ball((28, 20, 22), 7),
        "pons": ball((0, -26, -34), 5),
        "left thalamus": ball((-12, -19, 7), 5),
        "right thalamus": ball((12, -19, 7), 5),
    }
    t1, flair = head("T1"), head("FLAIR")
    for name, lesion in lesions.items():
        t1[lesion], flair[lesion] = (0.15, 0.1) if name == "dark" else (0.5, 1.1)
    assert findings_in(scores_of({"T1": t1, "FLAIR": flair}), lesions) == sorted(lesions)


def test_units_and_a_coils_profile_hardly_change_the_map_and_a_mirrored_head_gives_the_mirrored_side():
    flair, lesion = head("FLAIR"), ball((30, -10, 30), 9)
    flair[lesion] = 1.0
    plain = scores_of({"FLAIR": flair})
    torch.testing.assert_close(scores_of({"FLAIR": flair * 4096}), plain, equal_nan=True)
    shaded = scores_of({"FLAIR": flair * (1 + offsets_from((0, 0, 0))[1] / 400)})
    assert findings_in(shaded, {"lesion": lesion}) == ["lesion"]
    assert float(shaded[lesion].mean()) == pytest.approx(float(plain[lesion].mean()), rel=0.2)
    mirrored = scores_of({"FLAIR": flair.flip(-1)})
    assert mirrored[lesion.flip(-1)].median() > THRESHOLD > mirrored[lesion].max()


def test_a_lesion_of_a_tenth_of_the_brain_does_not_hide_itself():
    flair, lesion = head("FLAIR"), ball((30, -10, 20), 36) & (template_anatomy(CPU).distance < -4)
    flair[lesion] = 0.95
    above = scores_of({"FLAIR": flair}) >= THRESHOLD
    assert 2 * (above & lesion).sum() / (above.sum() + lesion.sum()) > 0.8


def test_a_3_mm_spot_is_found_at_1_mm_and_an_equally_bright_vessel_is_not_a_spot():
    t1ce, spot = head("T1ce", 1), ball((26, -10, 34), 1.5, 1)
    across = offsets_from((-26, -10, 34), 1)
    vessel = (across[[0, 2]].norm(dim=0) <= 1.2) & (across[1].abs() < 20)
    t1ce[spot | vessel] = 1.35
    examination, _ = examine(t1ce[None], ["T1ce"], 1, template_anatomy(CPU))
    assert spot[*examination.spots.centre].tolist() == [True]
    for spacing, near in ((1, spot), (2, ball((26, -10, 34), 2.5))):
        assert "spot" in findings_in(Scoring(examination, None, []).map(spacing), {"spot": near})


def test_what_a_sequence_does_not_cover_is_not_examined():
    t1, flair = head("T1"), head("FLAIR")
    flair[55:] = torch.nan
    scores = scores_of({"T1": t1, "FLAIR": flair})
    assert scores[55:].isnan().all() and scores[:55][template_anatomy(CPU).distance[:55] < -4].isfinite().all()
    assert findings_in(scores, {}) == []
    flair[8:] = torch.nan
    with pytest.raises(NotApplicableError, match="too little"):
        scores_of({"T1": t1, "FLAIR": flair})


def test_a_repeated_sequence_adds_no_evidence_and_a_users_name_takes_its_kinds_weights():
    flair = head("FLAIR")
    flair[ball((30, -10, 30), 9)] = 1.0
    once, repeated = scores_of({"FLAIR": flair}), scores_of({"FLAIR3D": flair, "FLAIR-repeat": flair})
    assert float(repeated.nan_to_num().max()) == pytest.approx(float(once.nan_to_num().max()), rel=0.15)


def test_the_anatomy_follows_a_displaced_brain():
    template, moved = template_anatomy(CPU), head("T1").roll(2, 1)
    fitted = fit_anatomy(moved[None] / 0.6, template, DEFAULTS).anatomy
    truth, deep = template.tissues.roll(2, 2), template.distance < -6
    assert (fitted.tissues - truth)[:, deep].abs().mean() < 0.4 * (template.tissues - truth)[:, deep].abs().mean()


def test_the_box_holds_the_inside_of_the_skull_and_is_symmetric():
    assert inside_skull(2).mask.sum() == (template_on("brain_distance", model_grid(2)) < 6.99).sum()
    assert skull_grid(2).centre[0] == skull_grid(1).centre[0] == model_grid(1).centre[0]


@pytest.mark.parametrize("seed", range(3))
def test_filters_equal_scipys(seed):
    values = torch.randn(14, 16, 18, generator=torch.Generator().manual_seed(seed))
    np.testing.assert_array_equal(volumes.closed(values), ndimage.grey_closing(values, 3, mode="nearest"))
    inner = np.s_[4:-4, 4:-4, 4:-4]
    np.testing.assert_allclose(volumes.blur(values, 2)[inner], ndimage.gaussian_filter(values, 1)[inner], atol=1e-6)
    np.testing.assert_allclose(volumes.halved(values), values.view(7, 2, 8, 2, 9, 2).mean((1, 3, 5)), atol=1e-6)
    doubled = ndimage.zoom(values, 2, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(volumes.doubled(values), doubled, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_least_squares_equal_numpys_and_the_robust_fit_ignores_a_fifth_of_outliers(seed):
    rng = np.random.default_rng(seed)
    design, truth, weights = rng.normal(size=(4, 3000)), rng.normal(size=4), rng.uniform(size=3000)
    targets = truth @ design + rng.normal(0, 0.05, 3000)
    tensors = torch.from_numpy(design), torch.from_numpy(targets)[None], torch.from_numpy(weights)[None]
    expected = np.linalg.lstsq((design * weights**0.5).T, targets * weights**0.5, rcond=None)[0]
    np.testing.assert_allclose(least_squares(*tensors)[0], expected, atol=1e-3)
    targets[:600] += 2 * design[0, :600]
    np.testing.assert_allclose(robust_fit(*tensors)[0], truth, atol=0.03)


def test_the_mixture_finds_the_tissues_and_weighs_them_as_students_t():
    rng = np.random.default_rng(0)
    shares = torch.from_numpy(rng.dirichlet([0.1] * 3, 6000).T).float()
    means = torch.tensor([[1.1, 0.9], [0.85, 1.1], [0.3, 0.2]])
    values = means.T @ shares + torch.from_numpy(rng.normal(0, 0.03, (2, 6000))).float()
    priors = class_priors(shares)
    mixture = TissueMixture.fit(values, priors, torch.ones(6000))
    np.testing.assert_allclose(mixture.pure, means, atol=0.05)
    pairs = zip(mixture.means, mixture.covariances, strict=True)
    joint = priors.numpy() * [stats.multivariate_t(mean, shape, df=6).pdf(values.T) for mean, shape in pairs]
    expected = np.array([0, 0, 0, 0.33, 0.67, 1, 0.5]) @ joint / joint.sum(0)
    np.testing.assert_allclose(mixture.csf_fraction(values, priors), expected, atol=1e-3)


def test_a_sites_norms_are_its_mean_and_variance_and_a_study_can_be_taken_out_again():
    shape, generator = torch.Size((12, 12, 12)), torch.Generator().manual_seed(0)
    everywhere, places = torch.ones(shape, dtype=torch.bool), torch.arange(shape.numel()).view(shape)
    studies = [
        Deviations(0.8 + 0.5 * torch.randn(SCALES, 1, *shape, generator=generator), everywhere, everywhere, places)
        for _ in range(200)
    ]
    sums, alone = SiteSums(1, shape, CPU), SiteSums(1, shape, CPU)
    alone.add(studies[0], [0], everywhere)
    assert not alone.norms(DEFAULTS).mean.any()
    for study in studies[:-1]:
        sums.add(study, [0], everywhere)
    before = sums.norms(DEFAULTS)
    assert before.mean.mean() == pytest.approx(0.8, abs=0.03) and before.variance.mean() == pytest.approx(
        0.25, abs=0.03
    )
    sums.add(studies[-1], [0], everywhere)
    sums.add(studies[-1], [0], everywhere, -1)
    sums.add(studies[-1], [0], ~everywhere)
    torch.testing.assert_close(vars(sums.norms(DEFAULTS)), vars(before))


@pytest.mark.parametrize("seed", range(5))
def test_clusters_are_the_connected_parts_that_reach_the_threshold(seed):
    scores = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(20, 24, 22)), 1.5).astype(np.float32)
    scores[:, :3] = np.nan
    threshold = 2 * np.nanstd(scores)
    labels, count = ndimage.label(scores >= 0.75 * threshold, np.ones((3, 3, 3)))
    peaks = sorted((scores[labels == label].max() for label in range(1, count + 1)), reverse=True)
    clusters = find_clusters(scores, threshold)
    assert [cluster.strength for cluster in clusters] == [peak for peak in peaks if peak >= threshold] != []
    assert all(scores.flat[own.peak] == own.strength and own.peak in own.voxels for own in clusters)
    assert set(np.flatnonzero(scores >= threshold)) <= {voxel for own in clusters for voxel in own.voxels}
    assert find_clusters(scores, 100) == []
