"""From a method's evidence to described findings with outlines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from ..alignment.template import model_grid
from ..core.sequence_kinds import DARK
from ..core.sequences import kind_of
from ..core.study_record import Finding
from ..methods.protocol import NormalisedStudy, NormalTissue, ScoreMap
from .clusters import Cluster, find_clusters
from .describer import Describer
from .growth import beyond_the_brain, refined
from .outlines import Outline


@dataclass(frozen=True, eq=False)
class Findings:
    described: list[Finding]  # those that reach the threshold, strongest first
    candidates: list[Finding]  # the weaker ones, numbered on
    outlines: dict[int, Outline]  # of both by number, in the reference's space
    enhancing: list[Outline] | None = None  # their enhancing parts, if a sequence surely is after contrast

    def outlines_of(self, findings: list[Finding]) -> dict[int, Outline]:
        return {finding.number: self.outlines[finding.number] for finding in findings}


def outlined(score_map: ScoreMap, study: NormalisedStudy) -> list[Cluster]:
    """Every candidate with its final outline, strongest first."""
    assert score_map.tissue
    return find_clusters(score_map.evidence, partial(_redrawn, study, score_map.tissue))


def find(
    score_map: ScoreMap,
    study: NormalisedStudy,
    threshold: float,
    healthy_rate: Callable[[float], float | None],
    clusters: Sequence[Cluster] | None = None,
) -> Findings:
    """Describes the `clusters`, which by default are all that the map has."""
    assert score_map.tissue
    to_patient = study.aligned.to_patient
    describer = Describer(score_map.tissue.head, to_patient, study.aligned.after_contrast, score_map.tissue.expectation)
    enhancing: list[Outline] = []
    findings = Findings([], [], {}, enhancing if describer.tells_enhancement else None)
    for number, cluster in enumerate(outlined(score_map, study) if clusters is None else clusters, 1):
        findings.outlines[number] = cluster.outline.moved(to_patient)
        finding = describer.describe(number, cluster.outline, cluster.peak, cluster.strength, cluster.shown_on)
        if finding.enhancing_ml and (part := describer.enhancing_part(cluster.outline)):
            enhancing.append(part.moved(to_patient))
        listed = findings.described if finding.strength >= threshold else findings.candidates
        listed.append(replace(finding, healthy_rate=healthy_rate(cluster.strength)))
    return findings


def _deviations(cluster: Cluster, study: NormalisedStudy, tissue: NormalTissue) -> dict[str, float]:
    """Each sequence's mean deviation over the half of a cluster that deviates most."""
    voxels = torch.from_numpy(cluster.outline.voxels_of(model_grid(study.region.spacing)))
    z = tissue.z(voxels.to(study.aligned.device))
    size = z.square().nansum(0)
    return dict(zip(study.aligned.sequences, z[:, size >= size.median()].nanmean(1).tolist(), strict=True))


def _redrawn(study: NormalisedStudy, tissue: NormalTissue, cluster: Cluster) -> Cluster:
    """On the sequence that shows it best, and beyond the template's brain if it goes there."""
    name, outline, sign = cluster.shown_on, cluster.outline, 1.0
    scans, transforms = study.aligned.scans, study.aligned.alignment.transforms
    if not name:
        deviations = {name: np.nan_to_num(z) for name, z in _deviations(cluster, study, tissue).items()}
        name = max(
            deviations, key=lambda name: deviations[name] ** 2 * kind_of(name).weights[int(deviations[name] < 0)]
        )
        sign = 1.0 if deviations[name] >= 0 else -1.0
        outline = refined(outline, scans[name], transforms[name], sign)
    if sign > 0 and kind_of(name).fluid == DARK:  # or else it would run on into CSF or bone
        outline = beyond_the_brain(outline, scans[name], transforms[name])
    return cluster.redrawn(outline.filled(), name)
