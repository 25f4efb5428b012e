"""Gathers the kinds of evidence, and unites them in one map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ...alignment.resampling import resample_volumes, transformed, voxel_indices
from ...alignment.skull import skull_grid
from ...core.options import WEAKEST_CANDIDATE
from ..evidence import Evidence
from .deviations import Deviations
from .diffusion import diffusion_evidence, without_artefacts
from .enhancement import enhancement_evidence
from .flair import flair_evidence
from .head import Head, flair_row
from .settings import DEFAULTS, Settings
from .site import SiteNorms
from .spots import Spots, find_spots
from .tissue_evidence import TissueEvidence
from .volumes import VOXEL_MM, blur, dilated, doubled, flattened

TISSUE = "tissue"
_LIKE_CSF_SD = -2.0  # on FLAIR
# Each looks for one appearance, without a site's norms. Where several find a lesion, the earliest outlines it.
_SPECIFIC = (diffusion_evidence, flair_evidence, enhancement_evidence)


@dataclass(frozen=True, eq=False)
class Examination:
    """What a study shows by itself. Training keeps this, and no more, of each study."""

    sequences: list[str]
    deviations: Deviations
    spots: Spots
    specific: list[Evidence]


def examine(head: Head, resampled: torch.Tensor) -> Examination:
    """`resampled` is the scans on the skull's box, at 1 or 2 mm."""
    spacing = int(VOXEL_MM) * head.scans.shape[1] // resampled.shape[1]
    spots = find_spots(head, resampled, spacing)
    specific = [evidence for look in _SPECIFIC if (evidence := look(head))]
    return Examination(head.sequences, without_artefacts(head), spots, specific)


class Scoring:
    """The evidence in one study, with a site's norms or without."""

    def __init__(
        self, study: Examination, norms: SiteNorms | None, channels: Sequence[int], settings: Settings = DEFAULTS
    ) -> None:
        self._study, self._settings = study, settings
        z = norms.corrected(study.deviations, channels, settings) if norms else study.deviations.z
        self._tissue = TissueEvidence(study.deviations, z, study.sequences, settings)

    def evidence(self, rows: Sequence[int] | None = None) -> list[Evidence]:
        """From all sequences, or those in `rows`."""
        rows = rows or range(len(self._study.sequences))
        names = {self._study.sequences[row] for row in rows}
        specific = [evidence for evidence in self._study.specific if names.issuperset(evidence.sequences)]
        dark = self._dark if flair_row(self._study.sequences) in rows else None
        tissue, *in_the_dark = self._tissue.maps(rows, dark)
        self._study.spots.mark(tissue, rows, self._settings.spot_weight)
        whole = Evidence(TISSUE, (), tissue, skull_grid(int(VOXEL_MM)))
        if dark is None:
            return [*specific, whole]
        return [
            *specific,
            replace(whole, scores=tissue * ~dark),
            replace(whole, scores=in_the_dark[0] * dark, apart=True),
        ]

    @cached_property
    def _dark(self) -> torch.Tensor:
        """Like CSF on FLAIR. That is scored apart, since a wide ventricle is no part of the plaques along it."""
        z = self._study.deviations.z[0, flair_row(self._study.sequences)]
        return dilated(blur(z, VOXEL_MM) < _LIKE_CSF_SD)


def fused_map(evidence: Sequence[Evidence], examined: torch.Tensor, spacing: int) -> torch.Tensor:
    """The strongest evidence at each voxel of the skull's box, and NaN where there is none and nothing was examined."""
    if spacing != VOXEL_MM:
        examined = doubled(examined.float()) > 0.5
    scores = on_box(evidence[0], spacing)
    for other in evidence[1:]:
        torch.maximum(scores, on_box(other, spacing), out=scores)
    return scores.masked_fill_(~examined & (scores < WEAKEST_CANDIDATE), torch.nan)


def on_box(evidence: Evidence, spacing: int) -> torch.Tensor:
    """Its scores on the skull's box. Interpolation would lower a small lesion's peak, so peaks keep their height."""
    box, source, own = skull_grid(spacing), evidence.grid, evidence.scores
    if not np.array_equal(source.to_world, skull_grid(int(VOXEL_MM)).to_world):
        scores = resample_volumes(own[None], source, box, np.eye(4))[0].nan_to_num_()
    elif spacing == VOXEL_MM:
        return own.clone()
    else:
        scores = doubled(own)
    raised = (own.flatten() >= WEAKEST_CANDIDATE).nonzero()[:, 0]
    indices = voxel_indices(raised, source)
    steps = torch.cat([torch.eye(3, device=own.device), -torch.eye(3, device=own.device)])
    neighbours = flattened((indices[:, None] + steps).long().flip(-1).permute(2, 0, 1), own.shape)
    is_peak = own.flatten()[raised] >= own.flatten()[neighbours].amax(1)
    nearest = transformed(box.to_index @ source.to_world, indices[is_peak]).round().long().flip(-1).T
    scores.view(-1).scatter_reduce_(0, flattened(nearest, scores.shape), own.flatten()[raised[is_peak]], "amax")
    return scores
