"""The change map: how clearly each voxel has become more abnormal, or less."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...core.sequences import kind_of
from ...methods.fused.volumes import ramp
from .differences import Difference
from .lattice import blurred, template_on_lattice

CLEAR = 5.0
_PER_REPEAT_ERROR = 1.25  # so that a change is clear where a finding starts on the fused map
# Thick slices give noise fewer chances to look like a spot. For the blur of 3 mm slices, and of 7 mm:
_BLUR_MM, _FEWER_CHANCES = (1.5, 3.5), (1.0, 1.12)
_LEAST_DOUBT_MM = 0.75
_DARKEST_TISSUE = 0.15  # below the level around it, as white matter is beside the cortex on FLAIR
_BRIGHTEST_TISSUE = 0.15
_OTHER_SEQUENCES = 0.7
_SUPPORT = 0.3  # what another sequence adds that agrees with FLAIR, as a share of the lesser
_SPOT_MM, _SPOT_GAIN = 3.0, 1.5
_FLUID_TO_TISSUE, _BELOW_THE_SURFACE_MM = (-0.4, -0.2), (0.0, 5.0)
_SOME_WHITE, _MOSTLY_WHITE, _DEEP_WHITE = (-0.5, 0.5), (0.3, 0.6), (0.7, 0.9)  # the template's share of white matter


@dataclass(frozen=True, eq=False)
class ChangeMaps:
    """(z, y, x), positive where more abnormal now, and 0 where nothing was compared."""

    overall: np.ndarray
    focal: np.ndarray  # only what could be a lesion without either exam's word for it

    @classmethod
    def of(cls, differences: Sequence[Difference], lesions: torch.Tensor) -> "ChangeMaps":
        """The clearest change on any sequence.

        Flow, vessels and the edges of fluid differ between any two exams. So beyond the `lesions` of either, only a
        bright spot within tissue counts, on a sequence such as FLAIR. Without one, deep white matter counts.
        """
        depth, white = (
            template_on_lattice(name, tuple(lesions.shape), lesions.device) for name in ("brain_distance", "wm")
        )
        in_brain = ramp(-depth, *_BELOW_THE_SURFACE_MM)
        has_flair = any(_shows_faint_lesions(difference.sequence) for difference in differences)
        overall = focal = support = torch.zeros_like(depth)
        for difference in differences:
            kind = kind_of(difference.sequence)
            gain, to_score = _least_gain(difference), _PER_REPEAT_ERROR / difference.error
            scores = gain * to_score if kind.only_lesions_are_bright else gain * to_score * _OTHER_SEQUENCES
            overall = _clearer(overall, scores * lesions)
            if _shows_faint_lesions(difference.sequence):
                spots = _as_spots(gain, difference) * to_score
                spots *= np.interp(difference.pair.blur_mm.max(), _BLUR_MM, _FEWER_CHANCES)
                focal = _clearer(focal, spots * in_brain * ramp(white, *_SOME_WHITE))
            elif has_flair:
                support = _clearer(support, scores * ramp(white, *_MOSTLY_WHITE))
            elif not kind.is_diffusion:
                focal = _clearer(focal, scores * ramp(white, *_DEEP_WHITE))
        focal = focal + (_SUPPORT * support * focal.sign()).clamp_(min=0).minimum(_SUPPORT * focal.abs()) * focal.sign()
        return cls(_clearer(overall, focal).cpu().numpy(), focal.cpu().numpy())


def _shows_faint_lesions(sequence: str) -> bool:
    return kind_of(sequence).only_lesions_are_bright and not kind_of(sequence).is_diffusion


def _clearer(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return other.where(other.abs() > one.abs(), one)


def _least_gain(difference: Difference) -> torch.Tensor:
    """How much more abnormal it is now, if either exam may have lost some sharpness to where its slices fell."""
    sharp = difference.departures
    soft = blurred(sharp, np.maximum(difference.pair.blur_mm, _LEAST_DOUBT_MM))
    if kind_of(difference.sequence).only_lesions_are_bright:
        sharp, soft = sharp.clamp(min=-_DARKEST_TISSUE), soft.clamp_(min=-_DARKEST_TISSUE)
    else:
        sharp, soft = sharp.abs(), soft.abs_()
    low, high = torch.minimum(sharp, soft), torch.maximum(sharp, soft)
    return (low[1] - high[0]).relu_().sub_((low[0] - high[1]).relu_()).mul_(difference.covered)


def _as_spots(gain: torch.Tensor, difference: Difference) -> torch.Tensor:
    """No more of a gain than the brighter exam stands out by itself, and none where the darker shows fluid."""
    tissue = difference.departures.clamp(min=-_DARKEST_TISSUE)
    height = tissue.sub_(blurred(tissue, _SPOT_MM).clamp_(max=_BRIGHTEST_TISSUE)).relu_().mul_(_SPOT_GAIN)
    return gain.clamp(-height[0], height[1]) * ramp(torch.minimum(*difference.departures), *_FLUID_TO_TISSUE)
