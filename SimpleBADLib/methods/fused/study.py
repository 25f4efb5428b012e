"""Runs the fused method on an aligned study."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

from ...alignment.skull import inside_skull, on_model_grid, skull_box, skull_grid
from ...alignment.template import template_on
from ...io.grids import Grid
from ..protocol import NotApplicableError
from .anatomy import Anatomy
from .deviations import Expectation
from .examination import Examination, Scoring, examine
from .site import SiteNorms
from .volumes import VOXEL_MM, halved_where_covered

_SLAB = 0.7  # of what the widest sequence covers


@cache
def template_anatomy(device: torch.device) -> Anatomy:
    grid = skull_grid(int(VOXEL_MM))
    return Anatomy.of_template(
        *(template_on(name, grid).to(device) for name in ("wm", "gm", "T1w", "T2w", "brain_distance"))
    )


@cache
def _places_in_box(spacing: int, device: torch.device) -> torch.Tensor:
    return inside_skull(spacing).mask[skull_box(spacing)].flatten().nonzero()[:, 0].to(device)


def in_skull_box(values: torch.Tensor, spacing: int) -> torch.Tensor:
    """From (sequences, voxels) of `inside_skull` to (sequences, z, y, x), with NaN around them."""
    shape = skull_grid(spacing).shape
    volumes = values.new_full((len(values), int(np.prod(shape))), torch.nan)
    return volumes.index_copy_(1, _places_in_box(spacing, values.device), values).unflatten(1, shape)


def whole_sequences(scans: torch.Tensor) -> list[int]:
    """The rows of (sequences, z, y, x) that are no slab beside the others."""
    coverage = scans[:, ::4, ::4, ::4].isfinite().sum((1, 2, 3))
    return (coverage >= _SLAB * coverage.max()).nonzero()[:, 0].tolist()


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

        whole = whole_sequences(scans)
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

    def ranges(self) -> tuple[np.ndarray, Grid]:
        components = torch.stack([self.expectation.mean, self.expectation.spread], 1).flatten(0, 1)
        return components.permute(1, 2, 3, 0).contiguous().cpu().numpy(), skull_grid(int(VOXEL_MM))
