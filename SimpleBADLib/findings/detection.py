"""From a score map to described findings with outlines."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ..alignment.template import model_grid
from ..core.notices import WARNING, Notice
from ..core.study_record import Finding
from ..io.grids import Grid, apply
from ..methods.protocol import NormalisedStudy, NormalTissue, ScoreMap
from .clusters import MOST_FINDINGS, Cluster, find_clusters
from .description import describe
from .outlines import Outline


@dataclass(frozen=True, eq=False)
class Findings:
    described: list[Finding]  # strongest first
    outlines: dict[int, Outline]  # by number, in the reference's space
    notices: list[Notice]


def find(
    score_map: ScoreMap, study: NormalisedStudy, threshold: float, healthy_rate: Callable[[float], float | None]
) -> Findings:
    assert score_map.volume is not None and score_map.tissue
    clusters = find_clusters(score_map.volume.cpu().numpy(), threshold)
    template, to_patient = model_grid(study.region.spacing), study.aligned.to_patient
    in_patient, findings = Grid(template.size, to_patient @ template.to_world), Findings([], {}, [])
    for number, cluster in enumerate(clusters[:MOST_FINDINGS], 1):
        findings.outlines[number] = outline = Outline.of_voxels(cluster.voxels, in_patient)
        peak = apply(in_patient.to_world, np.array(np.unravel_index(cluster.peak, template.shape))[::-1])
        deviations = dict(
            zip(study.aligned.sequences, _deviations(cluster, score_map.volume, score_map.tissue), strict=True)
        )
        rate = healthy_rate(cluster.strength)
        findings.described.append(describe(number, outline, peak, to_patient, cluster.strength, deviations, rate))
    if len(clusters) > MOST_FINDINGS:
        text = f"Of {len(clusters)} findings, the {MOST_FINDINGS} strongest are listed."
        findings.notices.append(Notice("many_findings", WARNING, text))
    return findings


def _deviations(cluster: Cluster, volume: torch.Tensor, tissue: NormalTissue) -> list[float]:
    """Each sequence's mean deviation over the stronger half of a cluster."""
    voxels = torch.from_numpy(cluster.voxels).to(volume.device)
    scores = volume.flatten()[voxels]
    return tissue.z(voxels[scores >= scores.median()]).nanmean(1).tolist()
