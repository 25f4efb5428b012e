"""What every method offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

import numpy as np
import torch

from ..alignment.aligned_study import AlignedStudy
from ..alignment.template import Region
from ..core.model_card import ModelCard, ScoreDistribution
from ..core.notices import Notice
from ..core.study_record import DisplayScale
from ..io.grids import Grid
from .calibration import scale_from, voxel_threshold
from .evidence import Evidence
from .files import ModelFiles

if TYPE_CHECKING:
    from .fused.deviations import Expectation
    from .fused.head import Head
    from .training import Training


class NotApplicableError(Exception):
    """A method cannot score this study. The message is the reason, and names nobody."""


@dataclass(frozen=True, eq=False)
class NormalisedStudy:
    aligned: AlignedStudy
    region: Region
    values: torch.Tensor  # (sequences, voxels), NaN where not covered; in the scans' own units if there is no model
    channels: list[int]  # each row's place among the model's sequences, rising


class NormalTissue(Protocol):
    """What the patient's tissue should look like, against which findings are described."""

    @property
    def head(self) -> "Head": ...

    @property
    def expectation(self) -> "Expectation": ...

    def z(self, voxels: torch.Tensor) -> torch.Tensor:
        """The signed deviations (sequences, n) at flat indices of the model's grid."""

    def ranges(self) -> tuple[np.ndarray, Grid]:
        """(z, y, x, 2 x sequences) in template space: each sequence's expected value and SD, in the scan's units."""


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """What a method's `score` returns.

    Parameters
    ----------
    scores : tensor
        A score for each voxel of the region. The other fields are for a method that gives findings.

    Examples
    --------
    >>> score_map = sb.ScoreMap(torch.zeros(1000))
    """

    scores: torch.Tensor  # (voxels,) of the region, NaN where not examined
    covered: torch.Tensor | None = None  # bool (voxels,), if a method leaves out more than what the scans miss
    volume: torch.Tensor | None = None  # (z, y, x) on the model's grid, if the map reaches beyond the region
    tissue: NormalTissue | None = None
    notices: list[Notice] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)  # behind the map, if the method gives findings


class Method(ABC):
    """A way to score voxels. Subclass it, and pass the class to `register_method`.

    Parameters
    ----------
    A subclass has a `name`, and defines `fit`, `calibrate`, `save`, `load` and `score`. The rest has defaults.

    Examples
    --------
    examples/own_method.py has a whole one.

    >>> class Brightness(sb.Method):
    ...     name = "brightness"
    """

    name: ClassVar[str]
    keeps_more: ClassVar[bool] = False  # whether training calls `prepare`

    @classmethod
    def region_read(cls, study: AlignedStudy, region: Region) -> Region:
        """Where it reads the scans, so that they are resampled once for all methods."""
        return region

    @classmethod
    def prepare(
        cls, study: AlignedStudy, region: Region, lesion_in: Callable[[Region], torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        """What it keeps of a training study beside the normalised values. May raise NotApplicableError."""
        return {}

    @classmethod
    @abstractmethod
    def fit(cls, training: "Training") -> Self: ...

    @abstractmethod
    def calibrate(self, training: "Training") -> dict[str, ScoreDistribution]:
        """The scores of held-out training studies, by `sequence_set_key`."""

    @abstractmethod
    def save(self, files: ModelFiles) -> None: ...

    @classmethod
    @abstractmethod
    def load(cls, files: ModelFiles) -> Self:
        """May raise NotApplicableError."""

    @abstractmethod
    def score(self, study: NormalisedStudy) -> ScoreMap:
        """May raise NotApplicableError."""

    @staticmethod
    def study_score(scores: torch.Tensor) -> float:
        """From a map that is NaN where it was not examined or is left out."""
        return float(scores.nanmean())

    @classmethod
    def scale(cls, card: ModelCard | None, sequences: Sequence[str]) -> DisplayScale:
        assert card
        return scale_from(card.calibration[cls.name], sequences, voxel_threshold)

    @classmethod
    def healthy_rate(cls, card: ModelCard | None, sequences: Sequence[str], strength: float) -> float | None:
        """The share of held-out healthy studies with a finding as strong."""
        return None

    def reconstructions(self, study: NormalisedStudy) -> dict[str, torch.Tensor]:
        """What it expects (sequences, voxels) to look like, by title, for the audit's pictures."""
        return {}
