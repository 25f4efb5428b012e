"""The fused method from end to end."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ..protocol import NotApplicableError
from .anatomy import Anatomy
from .deviations import Deviations, Expectation, measure_deviations
from .evidence import Evidence
from .settings import DEFAULTS, Settings
from .site import SiteNorms
from .spots import Spots, find_spots, mark_spots
from .volumes import VOXEL_MM, doubled, halved_where_covered

_SPOT_SCALE = 6.0


@dataclass(frozen=True, eq=False)
class Examination:
    """What a study shows by itself. Training keeps this, and no more, of each study."""

    sequences: list[str]
    deviations: Deviations
    spots: Spots


def examine(
    scans: torch.Tensor, sequences: list[str], spacing: int, template: Anatomy, settings: Settings = DEFAULTS
) -> tuple[Examination, Expectation]:
    """`scans` is (sequences, z, y, x) on the template's box at 1 or 2 mm, in any units, NaN where not covered."""
    coarse = scans if spacing == VOXEL_MM else halved_where_covered(scans)
    try:
        deviations, expectation = measure_deviations(coarse, template, settings)
    except torch.linalg.LinAlgError as error:
        raise NotApplicableError("no tissues can be told apart") from error
    spots = find_spots(scans, sequences, spacing, deviations, expectation)
    return Examination(sequences, deviations, spots), expectation


class Scoring:
    """The maps of one study, with a site's norms or without."""

    def __init__(
        self, study: Examination, norms: SiteNorms | None, channels: Sequence[int], settings: Settings = DEFAULTS
    ) -> None:
        self._study, self._settings = study, settings
        z = norms.corrected(study.deviations, channels, settings) if norms else study.deviations.z
        self._evidence = Evidence(study.deviations, z, study.sequences, settings)

    def map(self, spacing: int, rows: Sequence[int] | None = None) -> torch.Tensor:
        """(z, y, x) at 1 or 2 mm, NaN where not examined, from all sequences or those in `rows`."""
        rows, spots = rows or range(len(self._study.sequences)), self._study.spots
        scores, examined = self._evidence.map(rows), self._study.deviations.examined
        if spacing != VOXEL_MM:
            scores, share = doubled(torch.stack([scores, examined.to(scores.dtype)]))
            scores, examined = scores / share, share > 0.5
        wanted = torch.isin(spots.row, spots.row.new_tensor(list(rows)))
        # Growing slowly, or else a bright speck would rank above a tumour.
        strengths = (spots.contrast[wanted] / _SPOT_SCALE).asinh_().mul_(_SPOT_SCALE * self._settings.spot_weight)
        mark_spots(scores, spots.centre[:, wanted] // spacing, strengths, spacing)
        return scores.masked_fill_(~examined, torch.nan)
