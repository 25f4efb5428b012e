"""What a site's scans add: the usual deviation at each place in the template, and how much it varies."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from .deviations import SCALES, Deviations, Expectation, spread_of
from .settings import DEFAULTS, Settings
from .volumes import blur

_LIMIT_SD = 4.0  # an unnoticed lesion in a training study counts no more than this
_FEWEST_HEMISPHERES = 5.0
_MEAN_POOLING_MM = 1.0
_VARIANCE_POOLING_MM = 3.0


@dataclass(frozen=True, eq=False)
class SiteNorms:
    mean: torch.Tensor  # (SCALES, sequences, z, y, x), like the variance
    variance: torch.Tensor

    def corrected(self, study: Deviations, channels: Sequence[int], settings: Settings) -> torch.Tensor:
        """The study's z, against the site's usual deviations instead of zero."""
        z, places = torch.empty_like(study.z), study.in_template.flatten()
        for row, channel in enumerate(channels):
            mean, variance = (
                norm[:, channel].flatten(1).index_select(1, places).view_as(z[:, row]).to(z.dtype)
                for norm in (self.mean, self.variance)
            )
            z[:, row] = (study.z[:, row] - mean) / variance ** (settings.site_spread / 2)
        z *= study.covered
        return z / spread_of(z, study.covered, study.ordinary)

    def expected(self, patient: Expectation, study: Deviations, channels: Sequence[int]) -> Expectation:
        """The patient's own normal ranges, moved and widened as the site's scans are at each place."""
        mean, variance = (
            norm[0, list(channels)]
            .flatten(1)
            .index_select(1, study.in_template.flatten())
            .view_as(patient.mean)
            .float()
            for norm in (self.mean, self.variance)
        )
        mean = patient.mean + mean * patient.smoothing_gain * patient.spread
        return replace(patient, mean=mean, spread=patient.spread * variance ** (DEFAULTS.site_spread / 2))


class SiteSums:
    """Running sums over studies. A study is taken out again by adding it with a weight of -1."""

    def __init__(self, sequences: int, shape: torch.Size, device: torch.device) -> None:
        self._shape = shape
        self._sums = torch.zeros(sequences, 2 * SCALES + 1, shape.numel(), device=device)  # z, z² and the count

    def copy(self) -> "SiteSums":
        return copy.deepcopy(self)

    def add(self, study: Deviations, channels: Sequence[int], usable: torch.Tensor, weight: float = 1.0) -> None:
        """`usable` (z, y, x) leaves out the study's lesion."""
        for row, channel in enumerate(channels):
            inside = (usable & study.covered[row]).flatten().nonzero()[:, 0]
            places = study.in_template.flatten()[inside]
            z = study.z[:, row].flatten(1).index_select(1, inside).clamp(-_LIMIT_SD, _LIMIT_SD)
            self._sums[channel].index_add_(1, places, torch.cat([z, z * z, torch.ones_like(z[:1])]), alpha=weight)

    def norms(self, settings: Settings) -> SiteNorms:
        """Pooled over neighbours and both hemispheres, and shrunk towards 0 and 1 where few studies have data."""
        means, variances = [], []
        for sums in self._sums.unflatten(2, self._shape):
            pooled = blur(sums + sums.flip(-1), _MEAN_POOLING_MM)
            pooled *= pooled[-1:] >= _FEWEST_HEMISPHERES  # a model must not hold one patient's values
            total, squares, count = pooled[:SCALES], pooled[SCALES:-1], pooled[-1:]
            mean = total / (count + settings.site_prior)
            scatter = blur(torch.cat([squares - 2 * mean * total + count * mean**2, count]), _VARIANCE_POOLING_MM)
            means.append(mean)
            variances.append((scatter[:-1].clamp(min=0) + settings.site_prior) / (scatter[-1:] + settings.site_prior))
        return SiteNorms(torch.stack(means, 1), torch.stack(variances, 1))
