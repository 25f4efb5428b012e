"""The fused method, as the pipeline and training see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import torch

from ...alignment.aligned_study import AlignedStudy
from ...alignment.skull import inside_skull, on_model_grid
from ...alignment.template import Region
from ...core.model_card import ModelCard, ScoreDistribution, sequence_set_key
from ...core.study_record import DisplayScale
from ..calibration import scale_at, scale_from
from ..files import ModelFiles
from ..protocol import Method, NormalisedStudy, ScoreMap
from ..training import Training
from .examination import Examination, Scoring, examine, fused_map
from .head import Head, in_skull_box, reading_spacing
from .normal_tissue import ExpectedTissue
from .settings import DEFAULTS, USUAL_THRESHOLD, Settings
from .site import SiteNorms
from .stored import examination_tensors
from .training import SiteTraining
from .volumes import VOXEL_MM, halved

_THRESHOLDS = (4.75, 5.5)  # beyond these, a model would bring false findings or hide lesions
_STUDIES_WITHOUT_FINDINGS = 0.8


@dataclass(frozen=True, eq=False)
class Fused(Method):
    name = "fused"
    keeps_more = True
    norms: SiteNorms | None = None
    site: SiteTraining | None = None  # between `fit` and `calibrate`
    settings: Settings = DEFAULTS

    @classmethod
    def region_read(cls, study: AlignedStudy, region: Region) -> Region:
        return inside_skull(min(reading_spacing(study.scans), region.spacing))

    def _examine(self, study: AlignedStudy, region: Region) -> tuple[Head, Examination]:
        skull = self.region_read(study, region)
        scans = in_skull_box(study.values_in(skull), skull.spacing)
        head = Head.of(study.scans, study.alignment.transforms, study.device, self.settings, scans)
        return head, examine(head, scans)

    @classmethod
    def prepare(
        cls, study: AlignedStudy, region: Region, lesion_in: Callable[[Region], torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        skull, examination = cls.region_read(study, region), cls()._examine(study, region)[1]
        lesion = in_skull_box(lesion_in(skull)[None].float(), skull.spacing)[0].nan_to_num()
        coarse_lesion = (lesion if skull.spacing == VOXEL_MM else halved(lesion)) > 0
        return examination_tensors(examination) | {"lesion": coarse_lesion}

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
        region, spacing = study.region, study.region.spacing
        head, examination = self._examine(study.aligned, region)
        evidence = Scoring(examination, self.norms, study.channels, self.settings).evidence()
        volume = on_model_grid(fused_map(evidence, head.deviations.examined, spacing), spacing)
        expected = self.norms.expected(head.expectation, head.deviations, study.channels) if self.norms else None
        fine_values = None if spacing == VOXEL_MM else study.aligned.values_in(inside_skull(spacing))
        tissue = ExpectedTissue(head, expected or head.expectation, spacing, fine_values)
        scores = volume.flatten()[region.indices.to(volume.device)]
        covered = ~reduce(torch.fmax, study.values).isnan()
        return ScoreMap(scores, covered, volume, tissue, evidence=evidence)

    @staticmethod
    def study_score(scores: torch.Tensor) -> float:
        """The strength of the first finding, or of what came nearest to being one."""
        return float(np.fmax.reduce(scores.cpu().numpy(), axis=None))

    @classmethod
    def scale(cls, card: ModelCard | None, sequences: Sequence[str]) -> DisplayScale:
        if card is None or not card.is_calibrated(cls.name):
            return scale_at(USUAL_THRESHOLD, calibrated=False)
        scale = scale_from(card.calibration[cls.name], sequences, _quiet_threshold)
        # Patients have other lesions than those in their masks, so their scores say little about health.
        threshold = USUAL_THRESHOLD if card.cohort.masked_studies else float(np.clip(scale.threshold, *_THRESHOLDS))
        return scale_at(threshold, scale.calibrated)

    @classmethod
    def healthy_rate(cls, card: ModelCard | None, sequences: Sequence[str], strength: float) -> float | None:
        held_out = card and card.calibration[cls.name].get(sequence_set_key(sequences))
        if not card or not held_out or card.cohort.masked_studies or not card.is_calibrated(cls.name):
            return None
        return float(np.mean(np.array(held_out.study_scores) >= strength))


def _quiet_threshold(held_out: ScoreDistribution) -> float:
    return float(np.quantile(held_out.study_scores, _STUDIES_WITHOUT_FINDINGS))
