"""Writes a result's reviewed findings as segmentations, a table and a report, and as DICOM objects of their study."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..core.atomic import NO_ROOM, new_folder, refuse_existing
from ..core.change import present
from ..core.errors import InputError
from ..core.finding_text import place_of
from ..core.notices import NOTE, WARNING, Notice
from ..core.options import ExportOptions
from ..core.progress import Failure, Listener, Stage, failure_of
from ..core.review import DICOM_REPORT_FILE, DICOM_SEGMENTATION_FILE, OUTLINES_FOLDER, PDF_FILE, ReportNotes
from ..core.study_record import (
    EXAMINED_FILE,
    FINDINGS_TABLE,
    REPORT_FILE,
    Finding,
    StudyRecord,
    examined_file,
    map_file,
    prior_file,
    subtraction_file,
)
from ..findings.outlines import Outline, extended, label_image, outlines_in
from ..io.cohorts.selection import as_path
from ..io.grids import RAS_TO_LPS, Grid, apply
from ..io.images import read_image
from ..reports.document import Document, as_html
from ..reports.findings_table import write_findings_table
from ..reports.remarks import Remarks
from ..reports.segmentations import write_segmentations
from ..reports.slices import Layer
from ..reports.study_report import FindingsMap, study_report
from .examined_scans import ExaminedScans, examined_scans, largest_shift, moved
from .folders import Images
from .result import Result
from .reviewing import Reviewed, reviewed
from .source_series import SourceSeries, source_series
from .spaces import template_to_maps


@dataclass(frozen=True)
class Exported:
    folder: Path
    accepted: list[Finding]  # as the reader left them
    dicom: Path | None  # the SEG, if one was written
    failures: dict[str, str]  # the files that could not be written, each with the cause


@dataclass
class _Output:
    """The export's folder while it is filled."""

    folder: Path
    progress: Listener
    failures: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def attempt(self, name: str) -> Iterator[Path]:
        """For a file whose failure must not cost the user the others."""
        try:
            yield self.folder / name
        except Exception as error:  # the DICOM and PDF libraries raise many kinds
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                raise
            (self.folder / name).unlink(missing_ok=True)
            self.failures[name] = failure_of(error).message or type(error).__name__
            self.progress(Failure(f"It was not written. {self.failures[name]}", name))


def export_result(folder: Path, target: Path, options: ExportOptions, progress: Listener) -> Exported:
    record = Result.load(folder).record
    if record.findings is None or not record.finding_method:
        raise InputError(f"{folder} holds no findings. They come from detect, with the method fused.")
    refuse_existing(target)
    stage = Stage(progress, "Exporting", 3)
    examined = examined_scans(folder, record)
    review = reviewed(folder, record, options.accept, examined)
    _announce_motions(folder, record, examined, progress)
    series = source_series(as_path(options.dicom) if options.dicom else None, record, examined)
    stage.advance()

    accepted, remarks = present(review.accepted), _remarks(record, review)
    found = [review.outlines[finding.number] for finding in accepted if not np.isnan(finding.strength)]
    grid = _label_grid(record, examined, found, progress)
    labels = label_image({finding.number: review.outlines[finding.number] for finding in accepted}, grid)
    outlines, motion = outlines_in(labels, grid), examined.motion_of(record.reference)
    if outside := [str(finding.number) for finding in accepted if finding.number not in outlines]:
        raise InputError(f"The outline of finding {', '.join(outside)} in {folder} lies outside {record.reference}.")
    shown = FindingsMap(_scores(folder, record, record.finding_method), review.outlines, _prior_images(folder, record))
    revised, notes = replace(record, findings=review.findings), ReportNotes.load(folder)
    report = study_report(revised, notes, examined.scans, shown, options.identify, remarks)
    stage.advance()

    with new_folder(target, last=REPORT_FILE) as partial:
        write_segmentations(
            partial, labels, moved(grid, motion), {one.number: remarks.title_of(one) for one in accepted}
        )
        findings = [_with_peak_moved(finding, motion) for finding in review.findings]
        write_findings_table(partial / FINDINGS_TABLE, findings, record.sequences, remarks)
        (partial / REPORT_FILE).write_text(as_html(report), encoding="utf-8")
        output = _Output(partial, progress)
        _write_pdf(output, report, [*remarks.texts, *(finding.region for finding in findings)])
        if series:
            _write_dicom(output, series, outlines, accepted, remarks, options.identify)
    stage.advance()
    seg = target / DICOM_SEGMENTATION_FILE
    return Exported(target, accepted, seg if seg.exists() else None, output.failures)


def _announce_motions(folder: Path, record: StudyRecord, examined: ExaminedScans, progress: Listener) -> None:
    if record.reference in examined.motions and any((folder / OUTLINES_FOLDER).glob("[!.]*")):
        raise InputError(
            f"The header of {examined.scans[record.reference].path} has moved since it was examined, and the outlines "
            f"in {folder / OUTLINES_FOLDER} may lie in either place. Put the file back as it was, or run detect again."
        )
    for name, motion in examined.motions.items():
        shift = largest_shift(motion, examined.scans[name].grid)
        text = f"The header of {name} has moved by {shift:.1f} mm since it was examined. The export follows its voxels."
        record.add_notices([notice := Notice("header_moved", NOTE, text)])
        progress(notice)


def _label_grid(record: StudyRecord, examined: ExaminedScans, found: list[Outline], progress: Listener) -> Grid:
    """The reference's own, if it can be. `found` are outlines that the method gave, perhaps on another sequence."""
    grid = examined.scans[record.reference].stored_grid
    if grid.is_sheared:
        text = f"{record.reference} has sheared axes, so the segmentation has a grid of its own."
        progress(Notice("sheared_reference", NOTE, text))
        grid = grid.isotropic(float(grid.spacing.min()))
    if beyond := [outline for outline in found if outline.share_beyond(grid) == 1]:
        text = f"A finding lies beyond the field of {record.reference}, so the segmentation has a larger grid."
        progress(Notice("beyond_the_reference", NOTE, text))
    return extended(grid, beyond)


def _remarks(record: StudyRecord, review: Reviewed) -> Remarks:
    said, listed = review.review, review.verdicts.keys()
    uncorrected = replace(said, regions={}).known(record)
    corrected = {number: place_of(uncorrected[number]) for number in said.regions.keys() & listed}
    comments, names = (
        {number: texts[number] for number in texts.keys() & listed} for texts in (said.comments, said.names)
    )
    return Remarks(review.verdicts, comments, names, corrected, said.threshold)


def _with_peak_moved(finding: Finding, motion: np.ndarray) -> Finding:
    peak = apply(RAS_TO_LPS @ motion @ RAS_TO_LPS, np.array(finding.peak_ras))
    return replace(finding, peak_ras=peak.round(1).tolist())


def _scores(folder: Path, record: StudyRecord, method: str) -> Layer:
    scores, grid = read_image(folder / map_file(method))
    own = folder / examined_file(method)
    scores = np.where(read_image(own if own.exists() else folder / EXAMINED_FILE)[0], scores, np.nan)
    return Layer.on(scores, grid, template_to_maps(record))


def _prior_images(folder: Path, record: StudyRecord) -> Images:
    files = [
        file(name)
        for name in (record.prior.sequences if record.prior else ())
        for file in (prior_file, subtraction_file)
    ]
    return {file: read_image(folder / file) for file in files if (folder / file).exists()}


def _write_pdf(output: _Output, report: Document, readers_texts: list[str]) -> None:
    with output.attempt(PDF_FILE) as file:
        from ..reports.pdf import unprintable, write_pdf

        write_pdf(file, report)
        if unprintable(" ".join([report.title, *readers_texts])):
            text = f"The font of {PDF_FILE} lacks some characters of your text. {REPORT_FILE} shows them."
            output.progress(Notice("unprintable_text", WARNING, text))


def _write_dicom(
    output: _Output,
    series: SourceSeries,
    outlines: dict[int, Outline],
    accepted: list[Finding],
    remarks: Remarks,
    identify: bool,
) -> None:
    with output.attempt(DICOM_REPORT_FILE) as file:
        from ..reports.dicom_report import write_dicom_report

        if PDF_FILE in output.failures:
            raise InputError(f"It needs {PDF_FILE}.")
        pdf = (output.folder / PDF_FILE).read_bytes()
        write_dicom_report(file, pdf, series.stack.files[0], may_name_patient=identify or bool(remarks.texts))
    if not accepted:
        output.progress(Notice("nothing_accepted", NOTE, "No finding is accepted, so there is no DICOM SEG."))
        return
    with output.attempt(DICOM_SEGMENTATION_FILE) as file:
        from ..reports.dicom_segmentation import write_dicom_segmentation

        in_series = {number: outline.moved(series.from_reference) for number, outline in outlines.items()}
        write_dicom_segmentation(file, series.stack, in_series, accepted, remarks)
