"""What a method that gives findings hands to `findings/`."""

from dataclasses import dataclass

import torch

from ..core.options import WEAKEST_CANDIDATE
from ..io.grids import Grid


@dataclass(frozen=True, eq=False)
class Evidence:
    """One named reason to call tissue abnormal. All kinds share a scale, on which findings start at about 5."""

    kind: str
    sequences: tuple[str, ...]  # those that it needs. It shows on the first. Empty if any will do.
    scores: torch.Tensor  # (z, y, x), 0 where there is none
    grid: Grid  # in template points
    foot: float = WEAKEST_CANDIDATE  # outlines end where the scores fall below this,
    relative_foot: float = 0.25  # or below this share of their peak
    body: torch.Tensor | None = None  # bool (z, y, x), if outlines are also confined to it
    explained: float = 0.5  # a cluster adds nothing to earlier outlines that hold this share of it
    apart: bool = False  # whether its findings stay their own beside one that they overlap
