import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from Packaging.derive_template_masks import derive_head_mask
from SimpleBADLib.alignment.filters import smooth
from SimpleBADLib.alignment.normalisation import IntensityProfile, standardise_
from SimpleBADLib.alignment.resampling import resample_volumes
from SimpleBADLib.alignment.template import model_grid, template_image, template_region
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine
from SimpleBADLib.io.images import to_image


@pytest.mark.parametrize("seed", range(5))
def test_resampling_equals_itks(seed):
    rng = np.random.default_rng(seed)
    first, second, turn = Rotation.random(3, random_state=seed).as_matrix()
    source = Grid((21, 18, 9), affine(first * (1, 1.3, -3), first @ (-10, -11, 12)))
    target = Grid((19, 17, 15), affine(second * 1.5, second @ (-13, -12, -10)))
    values, move = rng.normal(size=source.shape).astype(np.float32), affine(turn * 1.1, rng.normal(size=3))
    transform = sitk.AffineTransform(move[:3, :3].ravel(), move[:3, 3])
    like = to_image(np.zeros(target.shape), target)
    expected = sitk.GetArrayFromImage(sitk.Resample(to_image(values, source), like, transform, sitk.sitkLinear, np.nan))
    ours = resample_volumes(torch.from_numpy(values)[None], source, target, move)[0].numpy()
    known = np.isfinite(ours)
    assert 0.97 * np.isfinite(expected).sum() < known.sum() and known.sum() > 500
    np.testing.assert_allclose(ours[known], expected[known], atol=1e-4)


def test_padding_never_darkens_its_neighbours():
    grid = Grid((8, 8, 8), np.eye(4))
    volume = torch.full((1, 8, 8, 8), 5.0)
    volume[..., 4:] = torch.nan
    row = resample_volumes(volume, grid, grid, affine(np.eye(3), (0.4, 0, 0)))[0, 3, 3]
    np.testing.assert_allclose(row, [5] * 4 + [np.nan] * 4, rtol=1e-6)


def test_smoothing_equals_scipys():
    grid = Grid((70, 67, 66), affine(np.diag([1.0, 2, 4])))
    values = np.random.default_rng(0).normal(size=grid.shape)
    expected = ndimage.gaussian_filter(values, (0.5, 1, 2))
    inner = np.s_[3:-3, 5:-5, 9:-9]
    np.testing.assert_allclose(smooth(torch.from_numpy(values), grid, 2).numpy()[inner], expected[inner], atol=1e-9)


def test_the_grids_are_the_published_ones():
    for spacing, size, origin in ((1, (192, 224, 192), (-96, -130, -78)), (2, (96, 112, 96), (-95.5, -129.5, -77.5))):
        assert model_grid(spacing).size == size
        np.testing.assert_allclose(RAS_TO_LPS @ model_grid(spacing).to_world, affine(np.eye(3) * spacing, origin))


def test_the_head_mask_holds_the_brain_and_hugs_the_scalp():
    np.testing.assert_allclose(template_image("head_mask")[0], derive_head_mask(), atol=0.04)
    assert template_region("head", 2).mask[template_region("brain", 2).mask].all()
    head, t1 = template_image("head_mask")[0] > 0.5, template_image("T1w")[0]
    assert t1[~ndimage.binary_dilation(head)].max() < 0.3
    assert np.median(t1[head & ~ndimage.binary_erosion(head, border_value=1)]) > 0.15


def test_a_short_field_of_view_does_not_shift_the_normalisation():
    generator = torch.Generator().manual_seed(0)
    anatomy = torch.linspace(0, 1, 4000) ** 2 * 4
    cohort = anatomy + 0.3 * torch.randn(13, 1, 4000, generator=generator)
    whole = standardise_(cohort[-1].clone())
    cohort[-5:, :, 2800:] = torch.nan  # some of the training studies are short too
    for study in cohort:
        standardise_(study)
    profile = IntensityProfile.fit(cohort[:-1])
    scale, offset = profile.matching(cohort[-1], [0])
    assert (cohort[-1] - whole)[0, :2800].abs().mean() > 0.4
    assert (cohort[-1] * scale + offset - whole)[0, :2800].abs().max() < 0.04
    np.testing.assert_allclose(torch.cat(profile.matching(whole, [0])).ravel(), [1, 0], atol=1e-6)
