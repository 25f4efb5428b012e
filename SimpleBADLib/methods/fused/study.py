"""Runs the fused method on an aligned study, and turns its map into findings."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

from ...alignment.aligned_study import LoadedStudy
from ...alignment.skull import inside_skull, on_model_grid, skull_box, skull_grid
from ...alignment.template import Region, template_on
from ...findings.clusters import Cluster
from ..protocol import NotApplicableError
from .anatomy import Anatomy
from .deviations import Expectation
from .examination import Examination, Scoring, examine
from .site import SiteNorms
from .volumes import VOXEL_MM, halved_where_covered

_FINE_VOXEL_MM = 1.5
_SLAB = 0.7  # of what the widest sequence covers


@cache
def template_anatomy(device: torch.device) -> Anatomy:
    grid = skull_grid(int(VOXEL_MM))
    return Anatomy.of_template(
        *(template_on(name, grid).to(device) for name in ("wm", "gm", "T1w", "T2w", "brain_distance"))
    )


def skull_region(loaded: LoadedStudy, spacing: int) -> Region:
    """Where to sample the scans. Fine voxels are read at 1 mm even for a 2 mm map: less noise, and no spot skipped."""
    finest = min(scan.grid.spacing.min() for scan in loaded.scans.values())
    return inside_skull(1 if finest < _FINE_VOXEL_MM else spacing)


@cache
def _places_in_box(spacing: int, device: torch.device) -> torch.Tensor:
    return inside_skull(spacing).mask[skull_box(spacing)].flatten().nonzero()[:, 0].to(device)


def in_skull_box(values: torch.Tensor, spacing: int) -> torch.Tensor:
    """From (sequences, voxels) of `inside_skull` to (sequences, z, y, x), with NaN around them."""
    shape = skull_grid(spacing).shape
    volumes = values.new_full((len(values), int(np.prod(shape))), torch.nan)
    return volumes.index_copy_(1, _places_in_box(spacing, values.device), values).unflatten(1, shape)


def examine_study(scans: torch.Tensor, sequences: list[str], spacing: int) -> tuple[Examination, Expectation]:
    return examine(scans, sequences, spacing, template_anatomy(scans.device))


@dataclass(frozen=True, eq=False)
class FusedStudy:
    sequences: list[str]
    spacing: int
    scans: torch.Tensor  # (sequences, z, y, x) on the skull's box, in their own units
    expectation: Expectation
    scores: torch.Tensor  # (z, y, x) on the model's grid, NaN where not examined
    slabs: list[str]  # the sequences that count only in the small part that they cover

    @classmethod
    def of(
        cls, scans: torch.Tensor, sequences: list[str], spacing: int, norms: SiteNorms | None, channels: list[int]
    ) -> "FusedStudy":
        """`scans` may be at 1 mm where the map's `spacing` is 2. `channels` are their rows in the norms."""
        is_finer = scans.shape[1:] != skull_grid(spacing).shape

        def score(rows: list[int]) -> tuple[torch.Tensor, Expectation]:
            own, own_channels = scans if len(rows) == len(scans) else scans[rows], [channels[row] for row in rows]
            seen, expected = examine_study(own, [sequences[row] for row in rows], 1 if is_finer else spacing)
            scores = Scoring(seen, norms, own_channels).map(spacing)
            return scores, norms.expected(expected, seen.deviations, own_channels) if norms else expected

        coverage = scans[:, ::4, ::4, ::4].isfinite().sum((1, 2, 3))
        whole = (coverage >= _SLAB * coverage.max()).nonzero()[:, 0].tolist()
        scores, expectation = score(whole)
        if slabs := [name for row, name in enumerate(sequences) if row not in whole]:
            # A slab must not hide what the others show beyond it.
            mean, spread = scores.new_full((2, len(scans), *expectation.depth.shape), torch.nan)
            with suppress(NotApplicableError):
                in_slab, there = score(list(range(len(scans))))
                scores, mean, spread = torch.fmax(scores, in_slab), there.mean, there.spread
            mean[whole], spread[whole] = expectation.mean, expectation.spread
            expectation = replace(expectation, mean=mean, spread=spread)
        at_spacing = halved_where_covered(scans) if is_finer else scans
        return cls(sequences, spacing, at_spacing, expectation, on_model_grid(scores, spacing), slabs)

    def z(self, voxels: torch.Tensor) -> torch.Tensor:
        """The signed deviations (sequences, n) at flat indices of the model's grid, which lie inside the skull."""
        corner = voxels.new_tensor([[axis.start] for axis in skull_box(self.spacing)])
        fine = torch.stack(torch.unravel_index(voxels, self.scores.shape)) - corner
        coarse = fine * self.spacing // int(VOXEL_MM)
        return (self.scans[:, *fine] - self.expectation.mean[:, *coarse]) / self.expectation.spread[:, *coarse]

    def deviations(self, cluster: Cluster) -> dict[str, float]:
        """Each sequence's mean deviation over the stronger half of a cluster."""
        voxels = torch.from_numpy(cluster.voxels).to(self.scores.device)
        scores = self.scores.flatten()[voxels]
        means = self.z(voxels[scores >= scores.median()]).nanmean(1).tolist()
        return dict(zip(self.sequences, means, strict=True))
