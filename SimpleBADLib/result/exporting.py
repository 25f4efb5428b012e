"""Writes a result's reviewed findings as a segmentation, a DICOM SEG and a report."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.atomic import new_folder, refuse_existing
from ..core.errors import InputError
from ..core.notices import NOTE, Notice
from ..core.options import ExportOptions, PathLike
from ..core.progress import Listener, Stage
from ..core.review import DICOM_SEGMENTATION_FILE, ReportNotes
from ..core.study_record import (
    EXAMINED_FILE,
    FINDINGS_TABLE,
    REPORT_FILE,
    STUDY_FILE,
    Finding,
    StudyRecord,
    examined_file,
    map_file,
)
from ..findings.outlines import Outline, label_image, outlines_in
from ..io.cohorts.selection import as_path
from ..io.images import read_image
from ..io.scans import Scan, read_scan
from ..reports.findings_table import write_findings_table
from ..reports.key_images import Layer
from ..reports.segmentations import write_segmentations
from ..reports.study_report import FindingsMap, study_report
from .result import Result
from .reviewing import reviewed
from .spaces import template_to_maps

_SAME_IMAGE = 0.999  # the correlation of two conversions of one series


@dataclass(frozen=True)
class Exported:
    folder: Path
    accepted: list[Finding]  # as the reader left them
    dicom: Path | None  # the SEG, if one was written


def export_result(folder: Path, target: Path, options: ExportOptions, progress: Listener) -> Exported:
    record, accept, dicom = Result.load(folder).record, options.accept, options.dicom
    if record.findings is None or not record.finding_method:
        raise InputError(f"{folder} holds no findings. They come from detect, with the method fused.")
    refuse_existing(target)
    review = reviewed(folder, record, accept)
    stage = Stage(progress, "Exporting", 3)
    scans = {name: _scan(folder, record, name) for name in record.sequences}
    stage.advance()

    grid, accepted = scans[record.reference].stored_grid, review.accepted
    if grid.is_sheared:
        grid = grid.isotropic(float(grid.spacing.min()))
        text = f"{record.reference} has sheared axes, so the segmentation has a grid of its own."
        progress(Notice("sheared_reference", NOTE, text))
    labels = label_image({finding.number: review.outlines[finding.number] for finding in accepted}, grid)
    outlines = outlines_in(labels, grid)
    if outside := [str(finding.number) for finding in accepted if finding.number not in outlines]:
        raise InputError(f"The outline of finding {', '.join(outside)} in {folder} lies outside {record.reference}.")
    with new_folder(target, last=REPORT_FILE) as partial:
        write_segmentations(partial, labels, grid, accepted)
        seg = _write_dicom(partial, record, scans, dicom and as_path(dicom), outlines, accepted, progress)
        stage.advance()
        write_findings_table(partial / FINDINGS_TABLE, review.findings, record.sequences, review.verdicts)
        shown = FindingsMap(_scores(folder, record, record.finding_method), review.outlines)
        revised = replace(record, findings=review.findings)
        page = study_report(revised, ReportNotes.load(folder), scans, shown, options.identify, review.verdicts)
        (partial / REPORT_FILE).write_text(page, encoding="utf-8")
    stage.advance()
    return Exported(target, accepted, target / DICOM_SEGMENTATION_FILE if seg else None)


def _scan(folder: Path, record: StudyRecord, name: str) -> Scan:
    try:
        scan = read_scan(folder / record.sequences[name])
    except InputError as error:
        raise InputError(f"Export needs the {name} that {folder / STUDY_FILE} names. {error}") from error
    if scan.fingerprint != record.fingerprints.get(name, scan.fingerprint):
        raise InputError(f"{scan.path} is no longer the {name} that was examined, and may be another patient's.")
    return scan


def _scores(folder: Path, record: StudyRecord, method: str) -> Layer:
    scores, grid = read_image(folder / map_file(method))
    own = folder / examined_file(method)
    scores = np.where(read_image(own if own.exists() else folder / EXAMINED_FILE)[0], scores, np.nan)
    return Layer.on(scores, grid, template_to_maps(record))


def _write_dicom(
    folder: Path,
    record: StudyRecord,
    scans: Mapping[str, Scan],
    named: PathLike | None,
    outlines: Mapping[int, Outline],
    accepted: list[Finding],
    progress: Listener,
) -> bool:
    from ..io.dicom.series import stacks_at

    source, to_series = scans[record.reference].path, np.eye(4)
    if named:
        source, to_series = _examined_series(Path(named), record, scans)
    if not (stacks := stacks_at(source)):
        return False
    if not accepted:
        progress(Notice("nothing_accepted", NOTE, "No finding is accepted, so there is no DICOM SEG."))
        return False
    from ..reports.dicom_segmentation import write_dicom_segmentation

    moved = {number: outline.moved(to_series) for number, outline in outlines.items()}
    write_dicom_segmentation(folder / DICOM_SEGMENTATION_FILE, stacks[0], moved, accepted)
    return True


def _examined_series(place: Path, record: StudyRecord, scans: Mapping[str, Scan]) -> tuple[Path, np.ndarray]:
    """The series in `place` that is one of the scans, and the transform from the reference's points to its own.

    It is known by its voxels, so that no SEG is filed under another patient, or under a series that has moved.
    """
    from ..io.dicom.series import sources_of, stacks_at

    stacks = stacks_at(place)
    if not stacks:
        raise InputError(f"{place} holds no DICOM images.")
    from_reference = np.linalg.inv(record.transforms[record.reference])
    for name in sorted(scans, key=lambda name: name != record.reference):
        scan = scans[name]
        for stack, source in zip(stacks, sources_of(stacks), strict=True):
            columns, rows = stack.slices[0].size
            if columns * rows * len({part.position for part in stack.slices}) != scan.values.size:
                continue
            if _same_image(series := read_scan(source), scan):
                return source, series.grid.to_world @ scan.grid.to_index @ record.transforms[name] @ from_reference
    raise InputError(f"{place} holds none of the series that were examined ({', '.join(scans)}): the voxels differ.")


def _same_image(one: Scan, other: Scan) -> bool:
    if one.values.shape != other.values.shape:
        return False
    return bool(np.corrcoef(one.values.ravel()[::7], other.values.ravel()[::7])[0, 1] > _SAME_IMAGE)
