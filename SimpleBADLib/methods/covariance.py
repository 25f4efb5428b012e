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
_FEWEST_PAIRS = 4
_CORRECTION_SHARES = (1.0, 0.9, 0.7, 0.4)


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


def _pairwise_correlations(centred: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """(sequences, sequences, voxels), each from the studies that have both. NaN where those are too few."""

    def summed(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return torch.stack([(first[:, row, None] * second).sum(0) for row in range(first.shape[1])])

    count, total = summed(present, present), summed(centred, present)
    scatter = summed(centred.square(), present) - total.square() / count
    products = summed(centred, centred) - total * total.transpose(0, 1) / count
    return (products / (scatter * scatter.transpose(0, 1)).sqrt()).where(count >= _FEWEST_PAIRS, torch.nan)


def _correct_for_gaps(packed: torch.Tensor, block: Deviations, ridge: torch.Tensor) -> None:
    """A study that has one sequence of a pair counts as uncorrelated in `packed`. This takes it out of that pair.

    Correlations from different studies may contradict each other. A voxel then gets the largest share of the
    correction that leaves at least half of the ridge, so its matrix stays positive definite.
    """
    size = len(block.count)
    partial = (block.count.amin(0) < len(block.centred)).nonzero()[:, 0]
    present = block.centred[:, :, partial] != 0
    uneven = (present.any(1) & ~present.all(1)).any(0)
    if not len(voxels := partial[uneven]):
        return
    deviation, understated = block.variance[:, voxels].sqrt(), packed[:, voxels]
    correlations = _pairwise_correlations(block.centred[:, :, voxels], present[:, :, uneven].to(packed.dtype))
    rows, columns = torch.triu_indices(size, size, device=packed.device)
    on_diagonal = (rows == columns)[:, None]
    covariances = correlations[rows, columns] * deviation[rows] * deviation[columns]
    correction = (covariances - understated).nan_to_num(0, 0, 0).masked_fill(on_diagonal, 0)
    for share in _CORRECTION_SHARES:
        corrected = understated + share * correction
        trial = _columns(corrected - on_diagonal * ridge[voxels] / 2, size)
        _factorise(trial)
        definite = torch.stack([column[0] for column in trial]).amin(0) > 0
        packed[:, voxels[definite]] = corrected[:, definite]
        voxels, understated, correction = voxels[~definite], understated[:, ~definite], correction[:, ~definite]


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
        weight = (block.count - 1).clamp_(min=1).rsqrt_()
        ridge = RIDGE * block.variance.mean(0)
        columns = _columns(self.factors[:, block.voxels], len(weight))
        for index, column in enumerate(columns):
            torch.add(block.variance[index], ridge, out=column[0])
            later = block.centred[:, index + 1 :]
            products = torch.mul(later, block.centred[:, index, None], out=block.scratch[:, index + 1 :]).sum(0)
            torch.mul(products.mul_(weight[index]), weight[index + 1 :], out=column[1:])
        _correct_for_gaps(self.factors[:, block.voxels], block, ridge)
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
