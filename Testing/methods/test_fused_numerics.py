import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from SimpleBADLib.alignment.skull import inside_skull, skull_grid
from SimpleBADLib.alignment.template import model_grid, template_on
from SimpleBADLib.io.grids import Grid
from SimpleBADLib.methods.fused import volumes
from SimpleBADLib.methods.fused.anatomy import fit_anatomy
from SimpleBADLib.methods.fused.deviations import SCALES, Deviations
from SimpleBADLib.methods.fused.head import template_anatomy
from SimpleBADLib.methods.fused.own_voxels import OwnVoxels
from SimpleBADLib.methods.fused.regression import least_squares, robust_fit
from SimpleBADLib.methods.fused.settings import DEFAULTS
from SimpleBADLib.methods.fused.site import SiteSums
from SimpleBADLib.methods.fused.tissues import TissueMixture, class_priors
from Testing.template_heads import CPU, head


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
    pairs = list(zip(mixture.means, map(np.diag, mixture.variances), strict=True))
    joint = priors.numpy() * [stats.multivariate_t(mean, shape, df=6).pdf(values.T) for mean, shape in pairs]
    expected = np.array([0, 0, 0, 0.33, 0.67, 1, 0.5]) @ joint / joint.sum(0)
    np.testing.assert_allclose(mixture.fractions(values, priors)[2], expected, atol=1e-3)

    values[1, :3000] = torch.nan
    joint = priors.numpy() * [stats.t(6, mean[0], shape[0, 0] ** 0.5).pdf(values[0]) for mean, shape in pairs]
    expected[:3000] = (np.array([0, 0, 0, 0.33, 0.67, 1, 0.5]) @ joint / joint.sum(0))[:3000]
    np.testing.assert_allclose(mixture.fractions(values, priors)[2], expected, atol=1e-3)
    np.testing.assert_allclose(TissueMixture.fit(values, priors, torch.ones(6000)).pure, means, atol=0.05)


def test_a_sites_norms_are_its_mean_and_variance_and_a_study_can_be_taken_out_again():
    shape, generator = torch.Size((12, 12, 12)), torch.Generator().manual_seed(0)
    everywhere, places = torch.ones(shape, dtype=torch.bool), torch.arange(shape.numel()).view(shape)
    studies = [
        Deviations(
            0.8 + 0.5 * torch.randn(SCALES, 1, *shape, generator=generator), everywhere[None], everywhere, places
        )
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


@pytest.mark.parametrize("slice_mm", [1, 5])
def test_a_reconstruction_equals_repeated_dilation_under_the_image_and_crosses_no_thick_slice(slice_mm):
    seeds, image = torch.rand(2, 6, 14, 12, generator=torch.Generator().manual_seed(slice_mm))
    own = OwnVoxels(image, Grid((12, 14, 6), np.eye(4)), np.array([1.0, 1, slice_mm]))
    faces, expected = ndimage.generate_binary_structure(3, 1), torch.minimum(seeds, image).numpy()
    for _ in range(4):
        expected = np.minimum(
            ndimage.grey_dilation(expected, footprint=faces[1:2] if slice_mm > 2 else faces), image.numpy()
        )
    np.testing.assert_array_equal(own.reconstructed(seeds, image, 4), expected)
