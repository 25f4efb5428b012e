"""The fused method, as the pipeline and training see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from ...alignment.aligned_study import AlignedStudy
from ...alignment.skull import inside_skull
from ...alignment.template import Region
from ...core.model_card import ModelCard, ScoreDistribution, sequence_set_key
from ...core.notices import WARNING, Notice
from ...core.study_record import DisplayScale
from ..calibration import scale_at, scale_from
from ..files import ModelFiles
from ..protocol import Method, NormalisedStudy, ScoreMap
from ..training import Training
from .settings import usual_threshold
from .site import SiteNorms
from .stored import examination_tensors
from .study import FusedStudy, examine_study, in_skull_box, whole_sequences
from .training import SiteTraining
from .volumes import VOXEL_MM, halved

_FINE_VOXEL_MM = 1.5
_STUDIES_WITHOUT_FINDINGS = 0.8


@dataclass(frozen=True, eq=False)
class Fused(Method):
    name = "fused"
    keeps_more = True
    norms: SiteNorms | None = None
    site: SiteTraining | None = None  # between `fit` and `calibrate`

    @classmethod
    def region_read(cls, study: AlignedStudy, region: Region) -> Region:
        """Fine voxels are read at 1 mm even for a 2 mm map: less noise, and no spot skipped."""
        finest = min(scan.grid.spacing.min() for scan in study.loaded.scans.values())
        return inside_skull(1 if finest < _FINE_VOXEL_MM else region.spacing)

    @classmethod
    def prepare(
        cls, study: AlignedStudy, region: Region, lesion_in: Callable[[Region], torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        skull = cls.region_read(study, region)
        scans = in_skull_box(study.values_in(skull), skull.spacing)
        rows = whole_sequences(scans)
        examination, _ = examine_study(scans[rows], [study.sequences[row] for row in rows], skull.spacing)
        lesion = in_skull_box(lesion_in(skull)[None].float(), skull.spacing)[0].nan_to_num()
        coarse_lesion = (lesion if skull.spacing == VOXEL_MM else halved(lesion)) > 0
        return examination_tensors(examination) | {"rows": torch.tensor(rows), "lesion": coarse_lesion}

    @classmethod
    def fit(cls, training: Training) -> Self:
        site = SiteTraining(training, cls.name)
        return cls(site.norms(), site)

    def calibrate(self, training: Training) -> dict[str, ScoreDistribution]:
        assert self.site
        return self.site.cross_validate()

    def save(self, files: ModelFiles) -> None:
        files.save(self.name, {name: norm.half() for name, norm in vars(self.norms).items()})

    @classmethod
    def load(cls, files: ModelFiles) -> Self:
        return cls(SiteNorms(**files.load(cls.name)[0]))

    def score(self, study: NormalisedStudy) -> ScoreMap:
        region, sequences = study.region, study.aligned.sequences
        skull = self.region_read(study.aligned, region)
        scans = in_skull_box(study.aligned.values_in(skull), skull.spacing)
        fused = FusedStudy.of(scans, sequences, region.spacing, self.norms, study.channels)
        covered = study.values[[row for row, name in enumerate(sequences) if name not in fused.slabs]].isfinite().all(0)
        text = f"{', '.join(fused.slabs)} covers only part of the brain. Elsewhere, fused uses the other sequences."
        notices = [Notice("slab", WARNING, text)] if fused.slabs else []
        return ScoreMap(fused.scores.flatten()[region.indices.to(scans.device)], covered, fused.scores, fused, notices)

    @staticmethod
    def study_score(scores: torch.Tensor) -> float:
        """The strength of the first finding, or of what came nearest to being one."""
        return np.nan if scores.isnan().all() else float(scores.nan_to_num().max())

    @classmethod
    def scale(cls, card: ModelCard | None, sequences: Sequence[str]) -> DisplayScale:
        usual = usual_threshold(sequences)
        if card is None:
            return scale_at(usual, calibrated=False)
        scale = scale_from(card.calibration[cls.name], sequences, _quiet_threshold)
        # Patients have other lesions than those in their masks.
        return scale_at(min(scale.threshold, usual), scale.calibrated) if card.cohort.masked_studies else scale

    @classmethod
    def healthy_rate(cls, card: ModelCard | None, sequences: Sequence[str], strength: float) -> float | None:
        held_out = card and card.calibration[cls.name].get(sequence_set_key(sequences))
        if not card or not held_out or card.cohort.masked_studies:
            return None
        return float(np.mean(np.array(held_out.study_scores) >= strength))


def _quiet_threshold(held_out: ScoreDistribution) -> float:
    return float(np.quantile(held_out.study_scores, _STUDIES_WITHOUT_FINDINGS))
