"""How far each sequence lies from what the patient's own tissues lead one to expect. No cohort is involved."""

from dataclasses import dataclass

import torch

from .anatomy import FittedAnatomy
from .regression import robust_fit, robust_spread, soft_clip
from .settings import Settings
from .tissues import TissueMixture, class_priors
from .volumes import blur, closed, per_channel, ramp, sample_of

SCALES = 3  # fine; fine without sulci and other thin CSF; broad, also without
SAMPLES = 12000
_ORDINARY_MM, _FIT_MM = -3.0, -1.0  # distances from the brain's surface, within which samples lie
_FIT_TRUST, _ORDINARY_TRUST = 0.3, 0.5  # the least robust weight of a sample, unless most of the brain has less
_PRIOR_BLUR_MM = 1.5
_EXPECTED_QUANTILES = (0.02, 0.98)
_LEAST_COVERAGE = 0.3  # of a smoothing kernel


@dataclass(frozen=True, eq=False)
class Deviations:
    """What a site's norms are learnt from and applied to, at 2 mm."""

    z: torch.Tensor  # (SCALES, sequences, z, y, x): signed, in the patient's own SD; 0 where not covered
    covered: torch.Tensor  # bool (sequences, z, y, x), inside the skull
    ordinary: torch.Tensor  # bool (z, y, x): deep enough, and not in a deviating neighbourhood
    in_template: torch.Tensor  # (z, y, x), the flat index of the template's voxel

    @property
    def examined(self) -> torch.Tensor:
        return self.covered.any(0)


@dataclass(frozen=True, eq=False)
class Expectation:
    """Normal tissue at 2 mm."""

    mean: torch.Tensor  # (sequences, z, y, x), like the spread; NaN where not examined
    spread: torch.Tensor
    smoothing_gain: torch.Tensor  # (sequences, 1, 1, 1): the SD at the fine scale, in SD of single voxels
    depth: torch.Tensor  # (z, y, x), millimetres inside the brain


def measure_deviations(
    images: torch.Tensor, fitted: FittedAnatomy, inside_skull: torch.Tensor, settings: Settings
) -> tuple[Deviations, Expectation, torch.Tensor]:
    """`images` is (sequences, z, y, x), with a brain of about 1 and NaN where not covered.

    The last result is the patient's partial volumes (3, z, y, x) of white matter, grey matter and CSF.
    """
    distance, covered = fitted.anatomy.distance, inside_skull & ~images.isnan()
    inside = covered.any(0).flatten().nonzero()[:, 0]

    def within(volumes: torch.Tensor) -> torch.Tensor:
        return volumes.flatten(-3).index_select(-1, inside)

    def as_volumes(rows: torch.Tensor, outside: float) -> torch.Tensor:
        volumes = rows.new_full((len(rows), distance.numel()), outside)
        return volumes.index_copy_(1, inside, rows).unflatten(1, distance.shape)

    bias, terms, trust = within(fitted.bias), within(fitted.anatomy.brain_terms), within(fitted.trust)
    values = within(images) / bias
    fractions = within(blur(fitted.anatomy.tissues, _PRIOR_BLUR_MM))
    fractions /= fractions.sum(0).clamp(min=1e-3)
    fractions[2] = (1 - fractions[0] - fractions[1]).clamp(min=0)
    priors = class_priors(fractions)

    sample = sample_of((within(distance) < _FIT_MM) & (trust >= trust.median().clamp(max=_FIT_TRUST)), SAMPLES)
    mixture = TissueMixture.fit(values[:, sample], priors[:, sample], trust[sample])
    expected = robust_fit(terms[:, sample], values[:, sample], trust[sample].expand(len(values), -1)) @ terms
    # A linear fit overshoots in pure CSF, which would make the middle of a wide ventricle look abnormal.
    expected.clamp_(*values[:, sample].nanquantile(values.new_tensor(_EXPECTED_QUANTILES), dim=1, keepdim=True))
    spread = mixture.variance(priors) ** (settings.local_spread / 2)
    residuals = values - expected
    spread *= robust_spread(residuals[:, sample] / spread[:, sample])

    # To tolerate atrophy, part of the residual that CSF partial volume explains is subtracted.
    white, grey, csf = mixture.pure[..., None]
    white_share = (fractions[0] + 0.01) / (fractions[0] + fractions[1] + 0.02)  # a half where there is no tissue
    tissues = mixture.fractions(values, priors)
    explained = (tissues[2] - fractions[2]) * (csf - torch.lerp(grey, white, white_share))
    z = soft_clip((residuals - settings.csf_allowance * explained) / spread, settings.soft_clip_sd).nan_to_num()

    ordinary = covered.any(0) & (distance < _ORDINARY_MM)
    ordinary &= fitted.trust >= fitted.trust[ordinary].median().clamp(max=_ORDINARY_TRUST)
    z = _across_scales(as_volumes(z, 0), per_channel((grey - csf)[:, 0].sign()), covered, ordinary, distance, settings)
    spreads = spread_of(z, covered, ordinary)
    mean, spread = as_volumes(expected * bias, torch.nan), as_volumes(spread * bias, torch.nan)
    expectation = Expectation(mean.masked_fill(~covered, torch.nan), spread, spreads[0], -distance)
    return Deviations(z.div_(spreads), covered, ordinary, fitted.in_template), expectation, as_volumes(tissues, 0)


def _across_scales(
    z: torch.Tensor,
    tissue_side: torch.Tensor,
    covered: torch.Tensor,
    ordinary: torch.Tensor,
    distance: torch.Tensor,
    settings: Settings,
) -> torch.Tensor:
    """`tissue_side` is 1 for a sequence whose tissue is brighter than its CSF, or else -1."""
    rim = ramp(distance, *settings.rim_mm) * covered
    thick = closed(z * tissue_side) * tissue_side if settings.without_sulci else z.clone()
    thick -= per_channel(ordinary_sample(thick, covered, ordinary).nanmedian(1).values.nan_to_num())
    z *= rim
    thick *= rim
    sigmas = (settings.fine_mm, settings.fine_mm, settings.broad_mm)
    # Dividing by the root of a kernel's coverage keeps the noise level.
    edges = {mm: covered * blur(covered.to(z.dtype), mm).clamp(min=_LEAST_COVERAGE).rsqrt() for mm in set(sigmas)}
    scales = z.new_empty(SCALES, *z.shape)
    for out, values, sigma in zip(scales, (z, thick, thick), sigmas, strict=True):
        torch.mul(blur(values, sigma), edges[sigma], out=out)
    return scales


def ordinary_sample(z: torch.Tensor, covered: torch.Tensor, ordinary: torch.Tensor) -> torch.Tensor:
    """(..., sequences, samples) from the ordinary voxels, NaN where a sequence does not cover."""
    sample = sample_of(ordinary, SAMPLES)
    return z.flatten(-3)[..., sample].masked_fill(~covered.flatten(1)[:, sample], torch.nan)


def spread_of(z: torch.Tensor, covered: torch.Tensor, ordinary: torch.Tensor) -> torch.Tensor:
    """(..., sequences, 1, 1, 1): each volume's robust SD over the ordinary voxels."""
    return per_channel(robust_spread(ordinary_sample(z, covered, ordinary))[..., 0])
