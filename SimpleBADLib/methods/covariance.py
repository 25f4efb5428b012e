"""CM: the Mahalanobis distance across sequences at each voxel.

Each voxel's Σ + λI is kept as L D Lᵀ, with L unit lower triangular. The matrices are tiny and the voxels many, so every
step works on one matrix column of a block of voxels, never on one matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch

from ..core.model_card import Settings
from .atlas import Atlas, Deviations
from .blocks import rows, scoring_blocks
from .files import ModelFiles
from .statistical import StatisticalMethod

RIDGE = 0.01


def _columns(packed: torch.Tensor, size: int) -> tuple[torch.Tensor, ...]:
    """Views of (size (size + 1) / 2, voxels) as the columns of a lower triangle, each from its diagonal down."""
    return packed.split(list(range(size, 0, -1)))


def _factorise(columns: Sequence[torch.Tensor]) -> None:
    """Turns a matrix's columns into L's, in place, with 1 / D on the diagonal."""
    for index, column in enumerate(columns):
        below = column[1:] * column[0].reciprocal_()
        for offset, later in enumerate(columns[index + 1 :]):
            later.addcmul_(below[offset:], column[offset + 1], value=-1)
        column[1:] = below


def _sub_factors(columns: Sequence[torch.Tensor], channels: Sequence[int]) -> list[torch.Tensor]:
    """The factors of the sub-matrix for some channels, which is rebuilt from those rows of L."""
    voxels = columns[0].shape[1]
    result = [columns[0].new_zeros(len(channels) - index, voxels) for index in range(len(channels))]
    for index, column in enumerate(columns[: channels[-1] + 1]):
        kept = [channel - index for channel in channels if channel >= index]
        lower = column[kept]
        if kept[0] == 0:
            lower[0] = 1
        weighted = lower / column[0]
        for offset, target in enumerate(result[-len(kept) :]):
            target.addcmul_(lower[offset:], weighted[offset])
    _factorise(result)
    return result


@dataclass(frozen=True, eq=False)
class Covariance(StatisticalMethod):
    name = "cm"
    atlas: Atlas
    factors: torch.Tensor  # (sequences (sequences + 1) / 2, voxels)

    @classmethod
    def empty(cls, atlas: Atlas, studies: int, settings: Settings, files: ModelFiles | None) -> Self:
        sequences, voxels = atlas.mean.shape
        return cls(atlas, atlas.mean.new_empty(sequences * (sequences + 1) // 2, voxels))

    def learn(self, block: Deviations) -> None:
        # Where the sequences' counts differ, the geometric mean of the divisors keeps the matrix positive definite.
        weight = (block.count - 1).clamp_(min=1).rsqrt_()
        ridge = RIDGE * block.variance.mean(0)
        columns = _columns(self.factors[:, block.voxels], len(weight))
        for index, column in enumerate(columns):
            torch.add(block.variance[index], ridge, out=column[0])
            later = block.centred[:, index + 1 :]
            products = torch.mul(later, block.centred[:, index, None], out=block.scratch[:, index + 1 :]).sum(0)
            torch.mul(products.mul_(weight[index]), weight[index + 1 :], out=column[1:])
        _factorise(columns)

    def save(self, files: ModelFiles) -> None:
        files.save(self.name, {"factors": self.factors})

    @classmethod
    def load(cls, files: ModelFiles) -> Self:
        return cls(files.atlas, files.load(cls.name)[0]["factors"])

    def score_values(self, values: torch.Tensor, channels: Sequence[int]) -> torch.Tensor:
        sequences = len(self.atlas.mean)
        scores = values.new_zeros(values.shape[1])
        for block in scoring_blocks(values):
            columns: Sequence[torch.Tensor] = _columns(self.factors[:, block], sequences)
            if len(channels) < sequences:
                columns = _sub_factors(columns, channels)
            residual = values[:, block] - self.atlas.mean[rows(channels, sequences), block]
            for index, column in enumerate(columns[:-1]):
                residual[index + 1 :].addcmul_(column[1:], residual[index], value=-1)
            total = scores[block]
            for squared, column in zip(residual.square_(), columns, strict=True):
                total.addcmul_(squared, column[0])
        return scores
