"""What is measured on one study, and what is kept of its voxels for the measures that span studies."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch

from ..alignment.template import Region
from ..core.documents import from_plain
from ..core.notices import Notice
from ..io.tensor_files import load_tensors, save_tensors
from .lesions import Lesions, dilated
from .matching import Detections, Matches, match
from .ranking import lowest_if_unknown, rank

MARGIN_MM = 10.0

# From a row's name and its (voxels,) scores, NaN where left out, to the study's score.
StudyScore = Callable[[str, torch.Tensor], float]


@dataclass
class RowMeasures:
    """One map of one study. NaN is not applicable."""

    score: float
    score_without_lesion: float = np.nan
    score_rescored: float = np.nan
    threshold: float = np.nan
    ap_per_study: float = np.nan
    auc_per_study: float = np.nan
    ap_whole_image: float = np.nan
    dice: float = np.nan
    dice_upper_bound: float = np.nan
    findings: float = np.nan
    lesion_sensitivity: float = np.nan
    false_findings: float = np.nan
    lesion_f1: float = np.nan
    first_finding_true: float = np.nan
    volume_ml: float = np.nan  # of the findings, on the mask's grid
    matches: Matches = field(default_factory=Matches)


@dataclass
class StudyMeasures:
    id: str
    label: str
    voxels: int  # examined
    intensity_of: str
    fingerprints: list[str]
    rows: dict[str, RowMeasures] = field(default_factory=dict)
    lesion_voxels: int = 0  # among those examined
    lesion_volumes_ml: list[float] = field(default_factory=list)
    mask_ml: float = np.nan
    whole_image_prevalence: float = np.nan
    mask_on: str = ""
    notices: list[Notice] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class StudyVoxels:
    """Tensors over the region's voxels."""

    maps: dict[str, torch.Tensor]  # by row; NaN where the row did not examine
    examined: torch.Tensor
    lesion: torch.Tensor
    margin: torch.Tensor  # the lesion, dilated
    looks: dict[str, torch.Tensor]  # by sequence, from `Appearance.sample`

    def ranked(self, row: str) -> tuple[torch.Tensor, torch.Tensor]:
        """The scores and the truth of the examined voxels."""
        examined = self.examined.nonzero()[:, 0]
        return lowest_if_unknown(self.maps[row].index_select(0, examined)), self.lesion.index_select(0, examined)

    def lesion_scores(self, row: str) -> torch.Tensor:
        return lowest_if_unknown(self.maps[row][self.examined & self.lesion])


@dataclass(frozen=True)
class StoredStudy:
    """A study whose voxels stay on disk, so that memory does not grow with the cohort."""

    measures: StudyMeasures
    file: Path

    @classmethod
    def write(cls, file: Path, measures: StudyMeasures, voxels: StudyVoxels) -> "StoredStudy":
        tensors = {"examined": voxels.examined, "lesion": voxels.lesion, "margin": voxels.margin}
        tensors |= {f"map/{name}": scores for name, scores in voxels.maps.items()}
        tensors |= {f"look/{name}": sample for name, sample in voxels.looks.items()}
        save_tensors(file, {name: tensor.clone() for name, tensor in tensors.items()}, asdict(measures))
        return cls(measures, file)

    @classmethod
    def read(cls, file: Path) -> "StoredStudy":
        return cls(from_plain(StudyMeasures, load_tensors(file)[1]), file)

    def voxels(self, device: torch.device) -> StudyVoxels:
        tensors = {name: tensor.to(device) for name, tensor in load_tensors(self.file, verify=False)[0].items()}
        maps, looks = (
            {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
            for prefix in ("map/", "look/")
        )
        return StudyVoxels(maps, tensors["examined"], tensors["lesion"], tensors["margin"], looks)


def lesion_and_margin(shares: torch.Tensor, lesions: Lesions, region: Region) -> tuple[torch.Tensor, torch.Tensor]:
    """From the (voxels,) shares of lesion. One too small to fill half a voxel keeps the voxels nearest to it."""
    nearest = np.zeros(region.mask.shape, dtype=bool)
    nearest.flat[lesions.nearest[lesions.nearest >= 0]] = True
    margin = dilated(nearest | region.to_volume(shares > 0, False).cpu().numpy(), MARGIN_MM, region.spacing)
    nearest_voxels, margin_voxels = (torch.from_numpy(v)[region.mask].to(shares.device) for v in (nearest, margin))
    return (shares >= 0.5 if (shares >= 0.5).any() else nearest_voxels), margin_voxels


def measure_row(
    row: str,
    voxels: StudyVoxels,
    threshold: float,
    lesions: Lesions | None,
    region: Region,
    study_score: StudyScore,
    listed: Detections | None = None,
) -> RowMeasures:
    """`threshold` is NaN for a map that has none. `listed` are its findings, if it gives any."""
    scores = voxels.maps[row]
    measures = RowMeasures(study_score(row, scores), threshold=threshold)
    if lesions:
        measures.score_without_lesion = study_score(row, scores.masked_fill(voxels.margin, torch.nan))
        ranking = rank(*voxels.ranked(row))
        measures.ap_per_study, measures.auc_per_study = ranking.ap, ranking.auc
        measures.dice_upper_bound = ranking.best_dice
    if not np.isfinite(threshold):
        return measures
    found = listed or Detections.above(region.to_volume(scores, torch.nan).cpu().numpy(), region.grid, threshold)
    measures.matches = matches = Matches(found.strengths.tolist())
    measures.findings = matches.findings(threshold)
    if lesions:
        matches, measures.dice, measures.volume_ml = match(found, threshold, lesions)
        measures.matches, measures.first_finding_true = matches, float(matches.first_is_true(threshold))
        measures.lesion_sensitivity, measures.lesion_f1 = matches.sensitivity(threshold), matches.f1(threshold)
        measures.false_findings = matches.false_findings(threshold)
    return measures
