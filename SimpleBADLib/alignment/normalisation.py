"""Intensity normalisation that a short field of view does not shift."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

_PROBE_VOXELS = 32768
_MATCHING_ROUNDS = 8
_FEWEST_STUDIES = 3  # a model must not hold one patient's values


def probe_indices(voxels: int) -> torch.Tensor:
    """An even sample of a region, enough for statistics over a whole head."""
    count = min(voxels, _PROBE_VOXELS)
    return torch.arange(count) * voxels // count


def standardise_(values: torch.Tensor) -> torch.Tensor:
    """Brings each row of (sequences, voxels) to mean 0 and standard deviation 1 over what is not NaN, in place."""
    for row in values:
        count = len(row) - row.isnan().count_nonzero()
        row -= row.nansum() / count
        row /= (row.square().nansum() / count).sqrt()
    return values


def _moments(mean: torch.Tensor, square: torch.Tensor, where: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    centre = mean.where(where, torch.nan).nanmean(-1, keepdim=True)
    return centre, (square.where(where, torch.nan).nanmean(-1, keepdim=True) - centre**2).sqrt()


@dataclass(frozen=True, eq=False)
class IntensityProfile:
    """What normalised studies look like at the probe voxels, and so what mean and spread any part of a head has."""

    mean: torch.Tensor  # (sequences, probe), NaN where few studies had data
    square: torch.Tensor  # the mean of squares

    @classmethod
    def fit(cls, probes: torch.Tensor) -> "IntensityProfile":
        """From standardised (studies, sequences, probe). The short scans among them are matched in turn."""
        profile = cls(probes.nanmean(0), probes.square().nanmean(0))
        for _ in range(_MATCHING_ROUNDS):
            scale, offset = profile.matching(probes, range(probes.shape[1]))
            matched = probes * scale + offset
            profile = cls(matched.nanmean(0), matched.square().nanmean(0))
        too_few = probes.isfinite().sum(0) < _FEWEST_STUDIES
        return cls(profile.mean.masked_fill(too_few, torch.nan), profile.square.masked_fill(too_few, torch.nan))

    def matching(self, probes: torch.Tensor, channels: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
        """Scale and offset (..., channels, 1) for standardised (..., channels, probe): 1 and 0 if all is covered."""
        mean, square = self.mean[list(channels)], self.square[list(channels)]
        whole_mean, whole_deviation = _moments(mean, square, ~mean.isnan())
        part_mean, part_deviation = _moments(mean, square, ~probes.isnan())
        scale, offset = part_deviation / whole_deviation, (part_mean - whole_mean) / whole_deviation
        return scale.nan_to_num(1), offset.nan_to_num(0)
