"""The signal of a patient's normal tissue, as a smooth field."""

import torch

from ...core.sequence_kinds import DARK
from ...core.sequences import kind_of
from .head import Head
from .regression import robust_spread, robust_weights
from .volumes import blur, sample_of

_SAMPLES = 12000
_REACH_MM = 12.0
_PRIOR_WEIGHT = 0.05  # far from normal tissue, as within a large lesion, the offset fades to 0
_PURE = 0.9
_DEPTH_MM, _DEEP_MM = 3.0, 10.0
_CSF_QUANTILE = 0.85  # since narrow ventricles fill only part of the template's
_LEAST_FLUID_CONTRAST = 0.3  # of white matter's signal
WHITE, GREY, CSF = range(3)
BEFORE_CONTRAST, AFTER_CONTRAST = "T1", ("T1ce", "MPRAGE")  # kinds of sequence


def samples_in(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """An even sample of the covered voxels of a mask."""
    return values.flatten()[sample_of(mask & ~values.isnan(), _SAMPLES)]


def quantile_in(values: torch.Tensor, mask: torch.Tensor, level: float) -> torch.Tensor:
    """NaN if nothing of the mask is covered."""
    return torch.cat([samples_in(values, mask), values.new_full([1], torch.nan)]).nanquantile(level)


def parenchyma(head: Head, tissues: tuple[int, ...] = (WHITE, GREY), fraction: float = 0.7) -> torch.Tensor:
    """bool (z, y, x): where these tissues make up that much of a voxel, clear of the surface."""
    return (head.anatomy.tissues[list(tissues)].sum(0) > fraction) & (head.anatomy.distance < -_DEPTH_MM)


def white_matter_level(head: Head, name: str) -> torch.Tensor:
    """(z, y, x): what white matter would show at each place."""
    return tissue_level(head, name, parenchyma(head, (WHITE,), _PURE) & head.deviations.ordinary)


def tissue_level(head: Head, name: str, tissue: torch.Tensor) -> torch.Tensor:
    """(z, y, x): the median signal of a tissue, under the bias field."""
    bias = head.bias[head.sequences.index(name)]
    return bias * samples_in(head.signal(name) / bias, tissue).nanmedian()


def fluid_share(head: Head) -> torch.Tensor:
    """(z, y, x): how far a voxel lies from tissue (0) towards CSF (1) on every sequence that tells the two apart."""
    deep_csf = (head.anatomy.distance < -_DEEP_MM) & (head.anatomy.tissues[CSF] > _PURE)
    shares = []
    for name in head.sequences:
        relative = head.signal(name) / white_matter_level(head, name)
        sign = -1 if kind_of(name).fluid in (DARK, None) else 1
        tissue = (sign * samples_in(relative, parenchyma(head, (GREY,))).nanmedian()).clamp(min=sign)
        csf = quantile_in(sign * relative, deep_csf, _CSF_QUANTILE)
        if csf - tissue > _LEAST_FLUID_CONTRAST:
            shares.append(((sign * relative - tissue) / (csf - tissue)).nan_to_num(torch.inf))
    return torch.stack(shares).amin(0).nan_to_num(posinf=0) if shares else head.tissues[CSF]


def local_offset(residuals: torch.Tensor, tissue: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The robust local mean of the residuals in normal `tissue`, and their SD around it.

    It follows the shading that a quadratic bias field leaves.
    """
    tissue, residuals = tissue & ~residuals.isnan(), residuals.nan_to_num()
    sample, offset = sample_of(tissue, _SAMPLES), torch.zeros_like(residuals)
    for _ in range(2):
        remaining = residuals - offset
        spread = robust_spread(remaining.flatten()[sample])
        weights = robust_weights(tissue, remaining, spread)
        total, weight = blur(torch.stack([weights * remaining, weights]), _REACH_MM)
        offset += total / (weight + _PRIOR_WEIGHT)
    return offset, spread
