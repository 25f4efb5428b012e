"""Puts a study's maps and findings into the space that was asked for, as a `Result`."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import torch

from ..core.change import present
from ..core.model_card import ModelCard
from ..core.options import ExamineOptions
from ..core.review import ReportNotes
from ..core.study_record import (
    CANDIDATES_FILE,
    ENHANCING_FILE,
    EXAMINED_FILE,
    FINDINGS_FILE,
    NORMAL_RANGES_FILE,
    StudyRecord,
    examined_file,
)
from ..core.totals import totals_of
from ..findings.change.follow_up import FollowUp
from ..findings.detection import Findings
from ..findings.outlines import label_image, resampled
from ..io.grids import Grid
from ..methods.protocol import NormalisedStudy, ScoreMap
from ..reports.document import as_html
from ..reports.slices import Layer
from ..reports.study_report import FindingsMap, describe_model, study_report
from .change_images import change_images
from .folders import Images
from .result import Result
from .spaces import moved_sequences, space_for


def assemble(
    record: StudyRecord,
    study: NormalisedStudy,
    maps: Mapping[str, ScoreMap],
    findings: Findings | None,
    z: torch.Tensor | None,
    card: ModelCard | None,
    options: ExamineOptions,
    follow_up: FollowUp | None = None,
) -> Result:
    """`z` is (sequences, voxels), if z-maps are wanted."""
    region, scans = study.region, study.aligned.scans
    space, notices = space_for(record, scans, findings.outlines if findings else {})
    record.add_notices(notices)
    layers = {name: found.scores for name, found in maps.items() if found.volume is None}
    layers |= {} if z is None else {f"z_{name}": row for name, row in zip(scans, z, strict=True)}
    volumes = space.carried_layers(layers, region)
    for name, found in maps.items():
        if found.volume is not None:
            volumes[name] = space.carried(found.volume[None], region.grid)[0]
    images = space.images(volumes) | _examined({name: volumes[name] for name in maps}, space.grid)
    if not options.maps_only:
        aligned, notices = moved_sequences(record, study.aligned, space)
        images |= aligned
        record.add_notices(notices)

    shown = None
    if findings and record.finding_method:
        found, record.totals = maps[record.finding_method], totals_of(record.findings or [])
        assert found.volume is not None and found.tissue
        outlines = findings.outlines_of(present([*findings.described, *findings.candidates]))
        labels, last = label_image(outlines, space.in_reference), len(findings.described)
        images[FINDINGS_FILE] = labels * (labels <= last), space.grid
        images[CANDIDATES_FILE] = labels * (labels > last), space.grid
        if findings.enhancing is not None:
            parts = label_image(dict(enumerate(findings.enhancing, 1)), space.in_reference)
            enhancing = (parts > 0) & (images[FINDINGS_FILE][0] > 0)
            images[ENHANCING_FILE] = enhancing.view(np.uint8), space.grid
        if follow_up:
            images |= change_images(follow_up, images[FINDINGS_FILE][0], space, study.aligned.device)
        shown = FindingsMap(
            Layer.on(found.volume.cpu().numpy(), region.grid), findings.outlines_of(findings.described), images
        )
        if options.normal_ranges:
            images[NORMAL_RANGES_FILE] = found.tissue.ranges()
    for name, scan in scans.items():
        if scan.in_memory:  # export needs it
            record.sequences[name] = file = f"scan_{name}.nrrd"
            images[file] = resampled(scan.values, scan.grid.to_index, scan.stored_grid, order=0), scan.stored_grid
    notes = ReportNotes.of(record, describe_model(card))

    def report() -> str:
        return "" if options.maps_only else as_html(study_report(record, notes, scans, shown, options.identify))

    return Result(record, images, notes, report)


def _examined(volumes: Mapping[str, torch.Tensor], grid: Grid) -> Images:
    by_method = {name: ~volume.isnan() for name, volume in volumes.items()}
    by_any = reduce(torch.logical_or, by_method.values())
    masks = {examined_file(name): mask for name, mask in by_method.items() if not torch.equal(mask, by_any)}
    return {file: (mask.cpu().numpy().view(np.uint8), grid) for file, mask in ({EXAMINED_FILE: by_any} | masks).items()}
