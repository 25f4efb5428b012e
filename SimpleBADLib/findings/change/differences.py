"""What one sequence shows of both exams, against the repeat error that the two themselves show."""

from dataclasses import dataclass

import numpy as np
import torch

from ...methods.fused.volumes import ramp
from .intensities import sampled
from .lattice import blurred, local_mean
from .pairs import ImagePair

_TISSUE_MM = 6.0
_TISSUE_SPREAD = 0.2  # of the brain's median: what departs further is fluid or lesion
_TEXTURE_MM = 1.5
_BANDS = 8  # of texture, in which the error is measured
_QUANTILE, _QUANTILE_IN_SD = 0.9, 1.645  # of the absolute difference, whose tails are heavier than a Gaussian's
_LEAST_NOISE, _LEAST_SHARE = 0.01, 0.1  # of the brain's median, and of the texture
_ARTEFACT_MM, _ARTEFACT_CLIP = 8.0, 2.5
_EDGE_MM, _AT_THE_EDGE, _WELL_INSIDE = 2.5, 0.4, 0.97  # the share of the surroundings that both exams cover


@dataclass(frozen=True, eq=False)
class Difference:
    """Volumes on the lattice."""

    sequence: str
    pair: ImagePair
    covered: torch.Tensor  # bool: by both exams
    departures: torch.Tensor  # (2, z, y, x), then and now, from the level of the brain around; 0 where not covered
    error: torch.Tensor  # the SD of their difference where nothing has changed

    @classmethod
    def of(cls, sequence: str, pair: ImagePair) -> "Difference":
        mean = (pair.images[0] + pair.images[1]) / 2
        covered = ~mean.isnan()
        likeness = (1 + ((mean.nan_to_num_() - 1) / _TISSUE_SPREAD).square()).square().reciprocal()
        tissue = local_mean(mean, pair.normal * likeness, _TISSUE_MM)
        # In shares of that level, so that shading which both exams have does not matter either.
        departures = (pair.images / tissue.clamp_(min=_TISSUE_SPREAD)).sub_(1).nan_to_num_()
        inside = ramp(blurred(covered.float(), np.maximum(pair.blur_mm, _EDGE_MM)), _AT_THE_EDGE, _WELL_INSIDE)
        return cls(sequence, pair, covered, departures, _repeat_error(departures, pair) / inside.clamp_(min=0.2))


def _repeat_error(departures: torch.Tensor, pair: ImagePair) -> torch.Tensor:
    """Noise plus a share of the texture, both fitted to the normal brain, and more where artefacts spread.

    The texture is the local variance that both exams have. Shared edges never subtract exactly, and a new edge is no
    excuse.
    """
    window = np.maximum(pair.blur_mm, _TEXTURE_MM)
    means = blurred(departures, window)
    texture = torch.minimum(*blurred(departures.square(), window).addcmul_(means, means, value=-1)).clamp_(min=0)
    squares = (departures[1] - departures[0]).square_()
    trusted = sampled(pair.normal, 24_000)
    bands = trusted[texture.flatten()[trusted].argsort()[: len(trusted) // _BANDS * _BANDS]].view(_BANDS, -1)[[0, -1]]
    textures = texture.flatten()[bands].median(1).values
    variances = squares.flatten()[bands].quantile(_QUANTILE, dim=1) / _QUANTILE_IN_SD**2
    share = (variances.diff() / textures.diff().clamp(min=1e-9)).clamp(min=_LEAST_SHARE**2)
    variance = (variances[0] - share * textures[0]).clamp(min=_LEAST_NOISE**2) + share * texture
    ratios = squares.div_(variance).clamp_(max=_ARTEFACT_CLIP**2)
    return variance.mul_(local_mean(ratios, pair.normal.float(), _ARTEFACT_MM).clamp_(min=1)).sqrt_()
