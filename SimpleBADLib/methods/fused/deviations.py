"""How far each sequence lies from what the patient's own tissues lead one to expect. No cohort is involved."""

from dataclasses import dataclass

import torch

from ..protocol import NotApplicableError
from .anatomy import Anatomy, fit_anatomy
from .regression import robust_fit, robust_spread, soft_clip
from .settings import Settings
from .tissues import TissueMixture, class_priors
from .volumes import blur, closed, per_channel, sample_of

INSIDE_SKULL_MM = 2.0  # beyond the brain's surface, as it is found in the patient
SCALES = 3  # fine; fine without sulci and other thin CSF; broad, also without
_FEWEST_VOXELS = 5000
_SAMPLES, _LEVEL_SAMPLES = 12000, 20000
_CORE_MM, _ORDINARY_MM, _FIT_MM = -4.0, -3.0, -1.0  # distances from the brain's surface, within which samples lie
_FIT_TRUST, _ORDINARY_TRUST = 0.3, 0.5  # the least robust weight of a sample, unless most of the brain has less
_PRIOR_BLUR_MM = 1.5
_EXPECTED_QUANTILES = (0.02, 0.98)
_FLOOR_QUANTILE = 0.002
_LEAST_COVERAGE = 0.3  # of a smoothing kernel


@dataclass(frozen=True, eq=False)
class Deviations:
    """All that scoring needs of a study, at 2 mm."""

    z: torch.Tensor  # (SCALES, sequences, z, y, x): signed, in the patient's own SD; 0 where not examined
    examined: torch.Tensor  # bool (z, y, x)
    ordinary: torch.Tensor  # bool (z, y, x): deep enough, and not in a deviating neighbourhood
    in_template: torch.Tensor  # (z, y, x), the flat index of the template's voxel


@dataclass(frozen=True, eq=False)
class Expectation:
    """Normal tissue in the scans' own units, at 2 mm."""

    mean: torch.Tensor  # (sequences, z, y, x), like the spread; NaN where not examined
    spread: torch.Tensor
    smoothing_gain: torch.Tensor  # (sequences, 1, 1, 1): the SD at the fine scale, in SD of single voxels
    depth: torch.Tensor  # (z, y, x), millimetres inside the brain


def measure_deviations(scans: torch.Tensor, template: Anatomy, settings: Settings) -> tuple[Deviations, Expectation]:
    """`scans` is (sequences, z, y, x) in any units, with NaN where a sequence does not cover."""
    covered = ~scans.isnan().any(0)
    if (covered & (template.distance < _CORE_MM)).count_nonzero() < _FEWEST_VOXELS:
        raise NotApplicableError("the sequences cover too little of the brain in common")
    floor, level = _floor_and_level(scans, template)
    images = (scans - floor) / level
    fitted = fit_anatomy(images, template, settings)
    distance, shape = fitted.anatomy.distance, covered.shape
    examined = covered & (distance < INSIDE_SKULL_MM)
    inside = examined.flatten().nonzero()[:, 0]

    def within(volumes: torch.Tensor) -> torch.Tensor:
        return volumes.flatten(-3).index_select(-1, inside)

    def as_volumes(rows: torch.Tensor, outside: float) -> torch.Tensor:
        return rows.new_full((len(rows), covered.numel()), outside).index_copy_(1, inside, rows).unflatten(1, shape)

    bias, terms, trust = within(fitted.bias), within(fitted.anatomy.brain_terms), within(fitted.trust)
    values = within(images) / bias
    fractions = within(blur(fitted.anatomy.tissues, _PRIOR_BLUR_MM))
    fractions /= fractions.sum(0).clamp(min=1e-3)
    fractions[2] = (1 - fractions[0] - fractions[1]).clamp(min=0)
    priors = class_priors(fractions)

    sample = sample_of((within(distance) < _FIT_MM) & (trust >= trust.median().clamp(max=_FIT_TRUST)), _SAMPLES)
    mixture = TissueMixture.fit(values[:, sample], priors[:, sample], trust[sample])
    expected = robust_fit(terms[:, sample], values[:, sample], trust[sample].expand(len(values), -1)) @ terms
    # A linear fit overshoots in pure CSF, which would make the middle of a wide ventricle look abnormal.
    expected.clamp_(*values[:, sample].quantile(values.new_tensor(_EXPECTED_QUANTILES), dim=1, keepdim=True))
    spread = mixture.variance(priors) ** (settings.local_spread / 2)
    residuals = values - expected
    spread *= robust_spread(residuals[:, sample] / spread[:, sample])

    # To tolerate atrophy, part of the residual that CSF partial volume explains is subtracted.
    white, grey, csf = mixture.pure[..., None]
    white_share = (fractions[0] + 0.01) / (fractions[0] + fractions[1] + 0.02)  # a half where there is no tissue
    excess_csf = mixture.csf_fraction(values, priors) - fractions[2]
    explained = excess_csf * (csf - torch.lerp(grey, white, white_share))
    z = as_volumes(soft_clip((residuals - settings.csf_allowance * explained) / spread, settings.soft_clip_sd), 0)

    ordinary = examined & (distance < _ORDINARY_MM)
    ordinary &= fitted.trust >= fitted.trust[ordinary].median().clamp(max=_ORDINARY_TRUST)
    z = _across_scales(z, per_channel((grey - csf)[:, 0].sign()), examined, ordinary, distance, settings)
    spreads = spread_of(z, ordinary)
    expectation = Expectation(
        as_volumes(expected * bias, torch.nan) * level + floor,
        as_volumes(spread * bias, torch.nan) * level,
        spreads[0],
        -distance,
    )
    return Deviations(z.div_(spreads), examined, ordinary, fitted.in_template), expectation


def _floor_and_level(scans: torch.Tensor, template: Anatomy) -> tuple[torch.Tensor, torch.Tensor]:
    """Where no signal lies, which is 0 unless the scan was shifted below it, and the brain's median above that."""
    flat = scans.flatten(1)
    floor = flat[:, ::17].nanquantile(_FLOOR_QUANTILE, dim=1).clamp(max=0)
    level = flat[:, sample_of(template.distance < _CORE_MM, _LEVEL_SAMPLES)].nanmedian(1).values - floor
    if not (level > 0).all():
        raise NotApplicableError("a sequence has no signal in most of the brain")
    return per_channel(floor), per_channel(level)


def _across_scales(
    z: torch.Tensor,
    tissue_side: torch.Tensor,
    examined: torch.Tensor,
    ordinary: torch.Tensor,
    distance: torch.Tensor,
    settings: Settings,
) -> torch.Tensor:
    """`tissue_side` is 1 for a sequence whose tissue is brighter than its CSF, or else -1."""
    sample = sample_of(ordinary, _SAMPLES)
    outer, inner = settings.rim_mm
    rim = ((outer - distance) / (outer - inner)).clamp(0, 1) * examined
    thick = closed(z * tissue_side) * tissue_side if settings.without_sulci else z.clone()
    thick -= per_channel(thick.flatten(1)[:, sample].median(1).values)
    z *= rim
    thick *= rim
    sigmas = (settings.fine_mm, settings.fine_mm, settings.broad_mm)
    scales = z.new_empty(SCALES, *z.shape)
    for out, values, sigma in zip(scales, (z, thick, thick), sigmas, strict=True):
        edge = examined / blur(examined.to(z.dtype), sigma).clamp(min=_LEAST_COVERAGE).sqrt()  # keeps the noise level
        torch.mul(blur(values, sigma), edge, out=out)
    return scales


def spread_of(z: torch.Tensor, ordinary: torch.Tensor) -> torch.Tensor:
    """(..., 1, 1, 1): each volume's robust SD over the ordinary voxels."""
    return per_channel(robust_spread(z.flatten(-3)[..., sample_of(ordinary, _SAMPLES)])[..., 0])
