"""One study's report: a printable, self-contained HTML file."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core import finding_text
from ..core.method_kinds import METHOD_KINDS
from ..core.model_card import ModelCard
from ..core.review import ACCEPTED, REJECTED, ReportNotes
from ..core.study_record import StudyRecord
from ..core.version import VERSION
from ..findings.outlines import Outline
from ..io.scans import Scan
from .key_images import KeyImages, Layer
from .pages import render

_PICTURED = 5  # and every accepted finding


@dataclass(frozen=True, eq=False)
class FindingsMap:
    scores: Layer  # NaN where not examined
    outlines: Mapping[int, Outline]  # by finding, in the reference's space


def describe_model(card: ModelCard | None) -> str:
    if card is None:
        return finding_text.NO_MODEL
    cohort = card.cohort
    text = f"Model {card.id[:8]}: {', '.join(card.sequences)} at {card.grid.spacing} mm, from {cohort.studies} studies"
    if cohort.age_range:
        text += f" of people aged {cohort.age_range[0]:.0f} to {cohort.age_range[1]:.0f}"
    if cohort.masked_studies:
        text += f". {cohort.masked_studies} of them are patients, of whom only the lesion-free tissue was learned"
    return text + "."


def study_report(
    record: StudyRecord,
    notes: ReportNotes,
    scans: Mapping[str, Scan],
    shown: FindingsMap | None,
    identify: bool,
    verdicts: Mapping[int, str] | None = None,
) -> str:
    """`verdicts` are the reader's, by finding. Each begins with one of the words of core/review.py."""
    transforms = {name: np.array(matrix) for name, matrix in record.transforms.items()}
    layers = {name: Layer.on(scans[name].values, scans[name].grid, transforms[name]) for name in record.sequences}
    scale = record.scales.get(record.finding_method or "")
    images = KeyImages(layers, record.reference, shown.scores if shown else None, scale)

    said = verdicts or {}
    standing = [finding for finding in record.findings or [] if said.get(finding.number) != REJECTED]
    pictures = {}
    for rank, finding in enumerate(standing):
        if shown and (rank < _PICTURED or said.get(finding.number, "").startswith(ACCEPTED)):
            outline = shown.outlines[finding.number]
            layer = Layer.on(outline.mask, outline.grid, transforms[record.reference])
            pictures[finding.number] = images.of_finding(finding, layer)
    return render(
        "study.html",
        record=record,
        scale=scale,
        identify=identify,
        model=notes.model,
        warnings=record.warnings if identify else notes.warnings,
        verdicts=said,
        pictures=pictures,
        overview=images.overview() if shown else [],
        registration=images.registration(),
        maps=[METHOD_KINDS[method].title for method in record.scales],
        text=finding_text,
        version=VERSION,
    )
