"""BM: the sum of squared z-scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch

from ..core.model_card import Settings
from .atlas import Atlas, Deviations
from .blocks import scoring_blocks
from .files import ModelFiles
from .statistical import StatisticalMethod


@dataclass(frozen=True, eq=False)
class Baseline(StatisticalMethod):
    """It is the atlas itself, and has nothing more to learn or store."""

    name = "bm"
    atlas: Atlas

    @classmethod
    def empty(cls, atlas: Atlas, studies: int, settings: Settings, files: ModelFiles | None) -> Self:
        return cls(atlas)

    def learn(self, block: Deviations) -> None:
        pass

    def save(self, files: ModelFiles) -> None:
        pass

    @classmethod
    def load(cls, files: ModelFiles) -> Self:
        return cls(files.atlas)

    def score_values(self, values: torch.Tensor, channels: Sequence[int]) -> torch.Tensor:
        scores = values.new_empty(values.shape[1])
        for block in scoring_blocks(values):
            torch.sum(self.atlas.z(values, channels, block).square_(), 0, out=scores[block])
        return scores
