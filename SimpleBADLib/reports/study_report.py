"""What one study's report says and shows, for the HTML page and the PDF alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..core import finding_text
from ..core.method_kinds import METHOD_KINDS
from ..core.model_card import ModelCard
from ..core.notices import NOTE, SHIFT, WARNING
from ..core.review import REJECTED, ReportNotes
from ..core.study_record import Finding, StudyRecord, prior_file, subtraction_file
from ..core.summary import summary_of
from ..core.version import VERSION
from ..findings.outlines import Outline
from ..io.grids import Grid
from ..io.scans import Scan
from ..io.voxel_layouts import voxel_layout
from . import key_images
from .document import RESEARCH, Block, Bullets, Document, Figure, Heading, Paragraph, Table
from .pictured_findings import ROW_LENGTH, Earlier, PicturedFindings, by_display_rank
from .remarks import Remarks
from .slices import AXIAL, Counterpart, Layer, Slices

_PURPOSE = "It shows where a head MRI departs from what was expected, and does not replace reading the images."
_SOURCES = "Template: ICBM152 2009c (Fonov et al.). Region names are derived from FreeSurfer’s Desikan-Killiany atlas."
_NO_BREAK = "\N{NO-BREAK SPACE}"


@dataclass(frozen=True, eq=False)
class FindingsMap:
    scores: Layer  # NaN where not examined
    outlines: Mapping[int, Outline]  # by finding, in the reference's space
    images: Mapping[str, tuple[np.ndarray, Grid]] = field(default_factory=dict)  # by file: those of a prior exam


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
    remarks: Remarks | None = None,
) -> Document:
    remarks = remarks or Remarks()
    slices = {name: _slices(record, name, scans[name]) for name in record.sequences}
    blocks: list[Block] = [
        Paragraph(_PURPOSE, RESEARCH),
        Heading("Summary"),
        Paragraph(" ".join(summary_of(record, verdicts=remarks.verdicts, threshold=remarks.threshold))),
        Paragraph(notes.model, quiet=True),
    ]
    notices, titles = _notices(record, notes, identify), {SHIFT: finding_text.shifted(record), WARNING: "Warnings"}
    blocks += [Bullets(notices[severity], title) for severity, title in titles.items() if notices[severity]]
    if shown:
        blocks += _findings(record, slices, shown, remarks) if record.findings else []
        blocks += _overview(record, slices, shown.scores)
    blocks += [Heading("Technique and registration"), *([Bullets(notices[NOTE])] if notices[NOTE] else [])]
    blocks += _technique(record, scans, slices, identify)
    return Document(f"SimpleBAD report: {record.id}" if identify else "SimpleBAD report", blocks)


def _slices(record: StudyRecord, name: str, scan: Scan) -> Slices:
    from_template = np.array(record.transforms[name])
    return Slices(name, scan, from_template, record.layouts.get(name) or voxel_layout(scan, from_template))


def _notices(record: StudyRecord, notes: ReportNotes, identify: bool) -> dict[str, list[str]]:
    """Their texts, by severity."""
    severities = {notice.message if identify else notice.text: notice.severity for notice in record.notices}
    if not identify:  # in a result of version 0.1, only the stored warnings name nobody
        severities = dict.fromkeys(notes.warnings, WARNING) | severities
    return {
        wanted: [text for text, severity in severities.items() if text and severity == wanted]
        for wanted in (SHIFT, WARNING, NOTE)
    }


def _findings(
    record: StudyRecord, slices: Mapping[str, Slices], shown: FindingsMap, remarks: Remarks
) -> Iterator[Block]:
    findings, to_template = record.findings or [], np.linalg.inv(record.transforms[record.reference])
    standing = [finding for finding in findings if remarks.verdicts.get(finding.number) != REJECTED]
    outlines = {finding.number: shown.outlines[finding.number].moved(to_template) for finding in standing}
    pictured = PicturedFindings(slices, standing, outlines, _earlier(record, shown))
    said = {finding.number: text for finding in findings if (text := remarks.on(finding.number))}
    if said:
        yield Heading("The reader’s comments and corrections")
        for finding in (finding for finding in findings if finding.number in said):
            rejected = "" if finding.number in outlines else f" ({REJECTED})"
            yield Paragraph(said[finding.number], f"{remarks.title_of(finding)}{rejected}:")
    if standing:
        yield Heading("Key images")
        yield Paragraph(
            "The patient’s right (R) is on the left. The yellow box is the close-up, green surrounds the finding, "
            "and the bar is 10 mm.",
            quiet=True,
        )
        yield from pictured.figures(remarks)
    yield Heading("Findings")
    yield _table(findings, {number: pictured.image_of(number) for number in outlines}, remarks)
    yield Paragraph(_legend(record), quiet=True)


def _earlier(record: StudyRecord, shown: FindingsMap) -> dict[str, Earlier]:
    def counterpart(file: str, is_difference: bool) -> Counterpart:
        return Counterpart(Layer.on(*shown.images[file], np.array(record.transforms[record.reference])), is_difference)

    return {
        name: Earlier(counterpart(prior_file(name), False), counterpart(subtraction_file(name), True))
        for name in (record.prior.sequences if record.prior else ())
        if {prior_file(name), subtraction_file(name)} <= shown.images.keys()
    }


def _table(findings: Sequence[Finding], images: Mapping[int, str], remarks: Remarks) -> Table:
    """Columns that no finding fills are left out."""
    verdicts = remarks.verdicts
    cells: dict[str, Callable[[Finding], str]] = {
        "No.": lambda finding: str(finding.number),
        "Change": lambda finding: finding.change,
        "Place": finding_text.place_of,
        "Name": lambda finding: remarks.names.get(finding.number, ""),
        "Location": lambda finding: finding.location,
        "Size": lambda finding: _unbroken(finding_text.length_of(finding)),
        "Volume": lambda finding: _unbroken(finding_text.volume_text(finding.volume_ml)),
        "Prior volume": lambda finding: _unbroken(finding_text.prior_volume_of(finding)),
        "Enhancing": lambda finding: _unbroken(finding_text.enhancing_of(finding)),
        "Signal": lambda finding: finding.pattern or _unbroken(finding_text.deviations_of(finding)),
        "Image": lambda finding: _unbroken(images.get(finding.number, "")),
        "Strength": finding_text.strength_of,
        "As strong in healthy studies": finding_text.healthy_rate_of,
        "Review": lambda finding: verdicts.get(finding.number, ""),
    }
    columns = {title: column for title, cell in cells.items() if any(column := list(map(cell, findings)))}
    rejected = [index for index, finding in enumerate(findings) if verdicts.get(finding.number) == REJECTED]
    return Table(list(columns), list(zip(*columns.values(), strict=True)), rejected)


def _unbroken(text: str) -> str:
    """So that a line breaks only after a comma."""
    return ", ".join(part.replace(" ", _NO_BREAK) for part in text.split(", "))


def _legend(record: StudyRecord) -> str:
    findings, scale = record.findings or [], record.scales[record.finding_method or ""]
    axial = {finding.axial_mm is not None for finding in findings}
    sentences = [f"Size is the longest diameter {'in the axial plane' if axial == {True} else 'in any direction'}."]
    if axial == {True, False}:
        sentences.append("For an outline that the reader drew, it is the longest axial one.")
    if any(finding.deviations and not finding.pattern for finding in findings):
        sentences.append("The signal is brighter (+) or darker (−) than expected, in standard deviations.")
    calibration = "" if scale.calibrated else " and is not calibrated on studies like this one"
    sentences.append(f"Strength is on the scale of the map, whose threshold is {scale.threshold:.1f}{calibration}.")
    return " ".join([*sentences, "Regions come from an atlas, and are approximate where a mass displaces the brain."])


def _overview(record: StudyRecord, slices: Mapping[str, Slices], scores: Layer) -> Iterator[Block]:
    under = min((slices[name] for name in by_display_rank(slices)), key=lambda each: each.plane != AXIAL)
    scale = record.scales[record.finding_method or ""]
    text = f"The map goes from red at its threshold, {scale.threshold:.1f}, to yellow. Blue brain was not examined."
    yield Heading("Overview")
    pictures = key_images.overview(under, scores, scale)
    yield Figure(pictures, ROW_LENGTH, Paragraph(text, quiet=True))


def _technique(
    record: StudyRecord, scans: Mapping[str, Scan], slices: Mapping[str, Slices], identify: bool
) -> Iterator[Block]:
    header = ["Sequence", "Series", "Slices counted", "Aligned to", "Check", "Sharpness", "Brain covered"]
    rows = [
        [
            name,
            record.series.get(name) or (scans[name].description if name in scans else ""),
            slices[name].numbering if name in slices else "",
            "the template" if name == record.reference else record.reference,
            "passed" if quality.passed else f"dropped: {quality.problem}",
            f"{quality.sharpness:.2f}",
            f"{quality.coverage:.0%}",
        ]
        for name, quality in record.quality.items()
    ]
    yield Table(header, rows)
    if (prior := record.prior) and prior.sequences:
        compared = [f"{name} ({prior.series[name]})" if name in prior.series else name for name in prior.sequences]
        yield Paragraph(f"Compared with the prior exam’s {finding_text.in_words(compared)}.", quiet=True)
    if identify:
        sources = record.sequences | {
            f"Prior {name}": file for name, file in (prior.sequences if prior else {}).items()
        }
        yield Bullets([f"{name} is {source}" for name, source in sources.items()])
    text = (
        "Sharpness, from 0 to 1, is how much of the match is lost when the image is displaced: higher is surer. "
        "The orange lines are the template’s brain and lateral ventricles. They should follow the patient’s, apart "
        "from differences in anatomy. The face is left out of every picture."
    )
    others = [each for name, each in slices.items() if name != record.reference]
    pictures = key_images.registration(slices[record.reference], others)
    yield Figure(pictures, ROW_LENGTH + (len(pictures) > ROW_LENGTH), Paragraph(text, quiet=True))
    maps = ", ".join(METHOD_KINDS[method].title for method in record.scales)
    yield Paragraph(f"SimpleBAD {VERSION}. Maps: {maps}. {_SOURCES}", quiet=True)
