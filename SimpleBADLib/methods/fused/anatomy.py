"""Deforms the template's anatomy onto a patient's, and estimates each sequence's bias field.

The scan itself is never moved, so a poor fit can make a map noisier but cannot misplace it.
"""

from dataclasses import dataclass
from functools import cache

import torch
from torch.nn.functional import grid_sample

from .regression import least_squares, robust_spread, robust_weights
from .settings import Settings
from .volumes import (
    VOXEL_MM,
    blur,
    doubled,
    flattened,
    halved,
    halved_where_covered,
    indices_of,
    per_channel,
    sample_of,
)

_COARSE_MM = 2 * VOXEL_MM
_STEPS_PER_FIT = 3
_BIAS_RANGE = (0.4, 2.5)
_NEIGHBOURHOOD_MM = 6.0
_OUTLIER_SD = 3.0  # a voxel with this residual has half the weight in the deformation
_LEAST_EXPECTED = 0.05  # of the brain's median intensity
_FIT_SAMPLES = 7000
# Distances from the brain's surface, within which voxels drive the deformation, the contrast and the bias field.
_WARP_MM, _CONTRAST_MM, _BIAS_MM = 9.0, 7.0, -2.0


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What lies where, on a box whose middle plane in x divides the hemispheres."""

    channels: torch.Tensor  # (9, z, y, x)

    @classmethod
    def of_template(
        cls, white: torch.Tensor, grey: torch.Tensor, t1: torch.Tensor, t2: torch.Tensor, distance: torch.Tensor
    ) -> "Anatomy":
        inside = (0.5 - distance / VOXEL_MM).clamp(0, 1)
        brain = torch.stack([white, grey, (1 - white - grey).clamp(min=0), t1, t2]) * inside
        return cls(torch.cat([brain, torch.stack([torch.ones_like(t1), t1, t2]) * (1 - inside), distance[None]]))

    @property
    def tissues(self) -> torch.Tensor:
        """The partial volumes of white matter, grey matter and CSF."""
        return self.channels[:3]

    @property
    def brain_terms(self) -> torch.Tensor:
        """Any sequence's image of a normal brain is nearly a linear combination of these."""
        return self.channels[:5]

    @property
    def head_terms(self) -> torch.Tensor:
        return self.channels[:8]

    @property
    def distance(self) -> torch.Tensor:
        """Millimetres from the brain's surface, negative inside."""
        return self.channels[8]

    def displaced(self, displacement: torch.Tensor) -> "Anatomy":
        """Each voxel gets what lies `displacement` (3, z, y, x) voxels from it."""
        shape, device = displacement.shape[1:], displacement.device
        unit = (indices_of(shape, device) + displacement + 0.5) * per_channel(2 / torch.tensor(shape, device=device))
        # In two parts, since on a CPU torch spreads 3D sampling over the batch only.
        points = (unit - 1).flip(0).permute(1, 2, 3, 0).reshape(2, 1, 1, -1, 3)
        sampled = grid_sample(self.channels.expand(2, -1, -1, -1, -1), points, "bilinear", "border", False)
        return Anatomy(sampled.transpose(0, 1).reshape(self.channels.shape))


@dataclass(frozen=True, eq=False)
class FittedAnatomy:
    anatomy: Anatomy  # as it lies in the patient
    bias: torch.Tensor  # (sequences, z, y, x), multiplicative
    trust: torch.Tensor  # (z, y, x), a robust weight: near 0 where a whole neighbourhood deviates
    in_template: torch.Tensor  # (z, y, x), the flat index of the template's voxel for each of the patient's


def fit_anatomy(images: torch.Tensor, template: Anatomy, settings: Settings) -> FittedAnatomy:
    """`images` is (sequences, z, y, x), with a brain of about 1 and NaN where not covered."""
    images = halved_where_covered(images)
    covered, images = (~images.isnan()).to(images.dtype), images.nan_to_num()
    anatomy = coarse = Anatomy(halved(template.channels))
    polynomials = _polynomials(images.shape[1:], settings.bias_order, images.device)
    displacement = images.new_zeros(3, *images.shape[1:])
    bias, trust = torch.ones_like(images), torch.ones_like(images[0])
    for step in range(max(settings.warp_steps, 2 * _STEPS_PER_FIT)):
        if step % _STEPS_PER_FIT == 0:
            contrast, spread, bias = _fit_intensities(images, covered * trust, bias, anatomy, polynomials)
            observed = images / (bias * per_channel(spread))
        expected = (contrast / spread[:, None] @ anatomy.head_terms.flatten(1)).view_as(images)
        residuals = (observed - expected) * covered
        deviation = blur(residuals * (anatomy.distance < 0), _NEIGHBOURHOOD_MM, _COARSE_MM).abs().amax(0)
        trust = 1 / (1 + (deviation / settings.distrust) ** 4)
        if step < settings.warp_steps:
            near_brain = trust * (anatomy.distance < _WARP_MM) / len(images)
            weights = covered * near_brain / (1 + (residuals / _OUTLIER_SD) ** 2)
            move = _demons_step(expected + residuals / 2, residuals, weights, settings)
            displacement = blur(displacement + move, settings.warp_stiffness_mm, _COARSE_MM)
            anatomy = coarse.displaced(displacement)
    displacement = doubled(2 * displacement)
    shape = displacement.shape[1:]
    in_template = flattened(indices_of(shape, images.device) + displacement.round().long(), shape)
    return FittedAnatomy(template.displaced(displacement), doubled(bias), doubled(trust), in_template)


def _demons_step(
    midway: torch.Tensor, residuals: torch.Tensor, weights: torch.Tensor, settings: Settings
) -> torch.Tensor:
    """Along each axis, the shift of at most half a voxel that best explains a neighbourhood's residuals."""
    sums = []
    for slope in torch.gradient(midway, dim=(1, 2, 3)):
        weighted = slope * weights
        sums.append(torch.stack([(weighted * residuals).sum(0), (weighted * slope).sum(0)]))
    pull, stiffness = blur(torch.stack(sums, 1), settings.warp_reach_mm, _COARSE_MM)
    return (pull / (stiffness + settings.warp_damping)).clamp(-0.5, 0.5)


def _fit_intensities(
    images: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor, anatomy: Anatomy, polynomials: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """For each sequence: the coefficients of the head's terms, the residuals' spread, and a better bias field."""
    sample = sample_of(anatomy.distance < _CONTRAST_MM, _FIT_SAMPLES)
    values, prior_weights, field, terms, smooth_terms = (
        volume.flatten(1)[:, sample] for volume in (images, weights, bias, anatomy.head_terms, polynomials)
    )
    inside = anatomy.distance.flatten()[sample] < _BIAS_MM
    weights = prior_weights
    for _ in range(3):
        contrast = least_squares(terms, values / field, weights)
        expected = contrast @ terms
        residuals = values / field - expected
        spread = robust_spread(residuals.where(inside & (prior_weights > 0), torch.nan))
        weights = robust_weights(prior_weights, residuals, spread)
        expected = expected.clamp(min=_LEAST_EXPECTED)
        coefficients = least_squares(smooth_terms, values / expected - 1, weights * inside * expected**2)
        field = (1 + coefficients @ smooth_terms).clamp(*_BIAS_RANGE)
    return contrast, spread[:, 0], (1 + coefficients @ polynomials.flatten(1)).clamp(*_BIAS_RANGE).view_as(images)


@cache
def _polynomials(shape: torch.Size, order: int, device: torch.device) -> torch.Tensor:
    z, y, x = indices_of(shape, device) * per_channel(2 / (torch.tensor(shape, device=device) - 1)) - 1
    powers = range(order + 1)
    return torch.stack([z**a * y**b * x**c for a in powers for b in powers for c in powers if a + b + c <= order])
