"""What `detect` writes beside the maps: the findings and the report."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from ..alignment.aligned_study import LoadedStudy
from ..alignment.registration import Alignment
from ..alignment.template import model_grid
from ..core.model_card import ModelCard
from ..core.options import FUSED
from ..core.study_record import FINDINGS_FILE, FINDINGS_TABLE, StudyRecord
from ..findings.clusters import MOST_FINDINGS, Cluster, find_clusters
from ..findings.description import describe
from ..findings.outlines import Outline, label_image
from ..io.grids import Grid, apply
from ..io.images import write_image
from ..methods.calibration import healthy_rate
from ..methods.fused.study import FusedStudy
from ..reports.findings_table import write_findings_table
from ..reports.key_images import Layer
from ..reports.report_notes import report_notes
from ..reports.study_report import FusedMap, write_study_report

# A cluster, each sequence's deviation in it, and the share of healthy studies with one as strong.
Found = tuple[Cluster, Mapping[str, float], float | None]


def findings_of(fused: FusedStudy, record: StudyRecord, card: ModelCard | None) -> list[Found]:
    """Strongest first. If there are too many to list, the record gets a warning."""
    clusters = find_clusters(fused.scores.cpu().numpy(), record.scales[FUSED].threshold)
    if len(clusters) > MOST_FINDINGS:
        record.warnings.append(f"Of {len(clusters)} findings, the {MOST_FINDINGS} strongest are listed.")
    return [
        (cluster, fused.deviations(cluster), healthy_rate(card, fused.sequences, cluster.strength))
        for cluster in clusters[:MOST_FINDINGS]
    ]


def write_findings(
    folder: Path,
    record: StudyRecord,
    loaded: LoadedStudy,
    alignment: Alignment,
    scores: torch.Tensor,
    found: Sequence[Found],
    grid: Grid,
    card: ModelCard | None,
    identify: bool,
) -> None:
    """Sets `record.findings`, and writes their table, their labels on the maps' `grid`, and the report.

    `scores` is the fused map (z, y, x) on the model's grid, NaN where it was not examined.
    """
    template, to_patient = model_grid(record.spacing), alignment.transforms[alignment.reference]
    in_patient = Grid(template.size, to_patient @ template.to_world)
    record.findings, outlines = [], {}
    for number, (cluster, deviation, rate) in enumerate(found, 1):
        outlines[number] = outline = Outline.of_voxels(cluster.voxels, in_patient)
        peak = apply(in_patient.to_world, np.array(np.unravel_index(cluster.peak, template.shape))[::-1])
        record.findings.append(describe(number, outline, peak, to_patient, cluster.strength, deviation, rate))
    write_findings_table(folder / FINDINGS_TABLE, record.findings, record.sequences)

    def write_labels() -> None:
        target = Grid(grid.size, to_patient @ grid.to_world) if record.space == "template" else grid
        write_image(folder / FINDINGS_FILE, label_image(outlines, target), grid)

    with ThreadPoolExecutor(1) as writer:
        labels = writer.submit(write_labels)
        write_report(
            folder, record, loaded, card, identify, FusedMap(Layer.on(scores.cpu().numpy(), template), outlines)
        )
        labels.result()


def write_report(
    folder: Path,
    record: StudyRecord,
    loaded: LoadedStudy,
    card: ModelCard | None,
    identify: bool,
    fused: FusedMap | None = None,
) -> None:
    """Without a fused map, it shows the model, the warnings and the registration."""
    notes = report_notes(record, loaded.study, card)
    notes.save(folder)
    write_study_report(folder, record, notes, loaded.scans, fused, identify)
