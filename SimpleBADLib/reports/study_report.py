"""One study's report: a printable, self-contained HTML file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core import finding_text
from ..core.options import FUSED, METHOD_TITLES
from ..core.review import ACCEPTED, REJECTED, ReportNotes
from ..core.study_record import REPORT_FILE, StudyRecord
from ..core.version import VERSION
from ..findings.outlines import Outline
from ..io.scans import Scan
from .key_images import KeyImages, Layer
from .pages import render

_PICTURED = 5  # and every accepted finding


@dataclass(frozen=True, eq=False)
class FusedMap:
    scores: Layer  # NaN where not examined
    outlines: Mapping[int, Outline]  # by finding, in the reference's space


def write_study_report(
    folder: Path,
    record: StudyRecord,
    notes: ReportNotes,
    scans: Mapping[str, Scan],
    fused: FusedMap | None,
    identify: bool,
    verdicts: Mapping[int, str] | None = None,
) -> None:
    """`verdicts` are the reader's, by finding. Each begins with one of the words of core/review.py."""
    transforms = {name: np.array(matrix) for name, matrix in record.transforms.items()}
    layers = {name: Layer.on(scans[name].values, scans[name].grid, transforms[name]) for name in record.sequences}
    images = KeyImages(layers, record.reference, fused.scores if fused else None, record.scales.get(FUSED))

    said = verdicts or {}
    standing = [finding for finding in record.findings or [] if said.get(finding.number) != REJECTED]
    pictures = {}
    for rank, finding in enumerate(standing):
        if fused and (rank < _PICTURED or said.get(finding.number, "").startswith(ACCEPTED)):
            outline = fused.outlines[finding.number]
            layer = Layer.on(outline.mask, outline.grid, transforms[record.reference])
            pictures[finding.number] = images.of_finding(finding, layer)
    page = render(
        "study.html",
        record=record,
        identify=identify,
        model=notes.model,
        warnings=record.warnings if identify else notes.warnings,
        verdicts=said,
        pictures=pictures,
        overview=images.overview() if fused else [],
        registration=images.registration(),
        maps=[METHOD_TITLES[method] for method in record.scales],
        text=finding_text,
        version=VERSION,
    )
    (folder / REPORT_FILE).write_text(page, encoding="utf-8")
