"""What `export` reads beside study.json: the reader's review, and what the report says of the model."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

from .change import NEW, RESOLVED
from .documents import read_document, write_document
from .errors import InputError
from .notices import SHIFT
from .sequences import without_suffix
from .study_record import Finding, StudyRecord

REVIEW_FORMAT = 1
REVIEW_FILE = "review.json"
OUTLINES_FOLDER = "outlines"  # masks named by a finding's number, which replace its outline or add one
REPORT_NOTES_FILE = "report.json"

SEGMENTATION_FILE = "segmentation.nii.gz"
SLICER_SEGMENTATION_FILE = "segmentation.seg.nrrd"
DICOM_SEGMENTATION_FILE = "segmentation.dcm"
PDF_FILE = "report.pdf"
DICOM_REPORT_FILE = "report.dcm"
LABELS_FILE = "labels.txt"

ACCEPTED, REJECTED, UNREVIEWED = "accepted", "rejected", "not reviewed"

_HIGHEST_NUMBER = 9999
_SIDES = ("left", "right", "midline", "bilateral")


@dataclass
class Review:
    """Findings are named by their numbers."""

    accepted: list[int] = field(default_factory=list)
    rejected: list[int] = field(default_factory=list)
    threshold: float | None = None  # where the reader has moved it to
    comments: dict[int, str] = field(default_factory=dict)
    regions: dict[int, str] = field(default_factory=dict)  # corrected names
    names: dict[int, str] = field(default_factory=dict)  # that the reader gave to segments
    drawn: list[Finding] = field(default_factory=list)  # descriptions of the outlines; an added one has strength 0

    def __post_init__(self) -> None:
        self.comments, self.regions, self.names = (  # JSON's keys are text
            {int(number): text for number, text in texts.items()} for texts in (self.comments, self.regions, self.names)
        )

    def known(self, record: StudyRecord) -> dict[int, Finding]:
        """Findings, candidates and additions, as the reader has corrected them. A new outline counts once accepted."""
        known = {finding.number: finding for finding in [*(record.findings or []), *record.candidates]}
        known |= {one.number: one for one in self.drawn if one.number in self.accepted or one.number not in known}
        known |= {number: _corrected(known[number], name) for number, name in self.regions.items() if number in known}
        return dict(sorted(known.items()))

    def listed(self, record: StudyRecord) -> list[Finding]:
        """Those that reach the reader's threshold. None takes away one that is accepted, added, new or resolved."""
        threshold, usual = self.threshold, {finding.number for finding in record.findings or []}
        kept = {*self.accepted, *(finding.number for finding in self.drawn if not finding.strength)}
        kept |= {finding.number for finding in record.findings or [] if finding.change in (NEW, RESOLVED)}
        if threshold is None or threshold <= record.finding_threshold:
            kept |= usual
        return [
            one for one in self.known(record).values() if one.number in kept or one.strength >= (threshold or math.inf)
        ]

    @staticmethod
    def set_text(texts: dict[int, str], number: int, text: str) -> None:
        """Sets a comment, region or name. An empty text removes it."""
        if text := text.strip():
            texts[number] = text
        else:
            texts.pop(number, None)

    def forget_outline(self, number: int, record: StudyRecord) -> None:
        """With its outline, an added finding goes altogether."""
        self.drawn = [finding for finding in self.drawn if finding.number != number]
        self.names.pop(number, None)
        if number not in self.known(record):
            self.decide(number, UNREVIEWED)
            self.comments.pop(number, None)
            self.regions.pop(number, None)

    def verdict(self, number: int) -> str:
        return ACCEPTED if number in self.accepted else REJECTED if number in self.rejected else UNREVIEWED

    def decide(self, number: int, verdict: str) -> None:
        self.accepted = sorted({*self.accepted, number} if verdict == ACCEPTED else {*self.accepted} - {number})
        self.rejected = sorted({*self.rejected, number} if verdict == REJECTED else {*self.rejected} - {number})

    def save(self, folder: Path) -> None:
        write_document(folder / REVIEW_FILE, self, REVIEW_FORMAT)

    @classmethod
    def load(cls, folder: Path) -> "Review":
        return read_document(folder / REVIEW_FILE, cls, REVIEW_FORMAT)


def _corrected(finding: Finding, place: str) -> Finding:
    """A reader's correction of the region may begin with a side, which then counts."""
    first, _, rest = (region := " ".join(place.split())).partition(" ")
    side = first.lower().rstrip(",")
    return replace(finding, side=side, region=rest) if side in _SIDES else replace(finding, region=region)


def review_in(folder: Path) -> Review:
    """An empty one if none is saved."""
    return Review.load(folder) if (folder / REVIEW_FILE).exists() else Review()


def outline_files(folder: Path) -> dict[int, Path]:
    """The reader's outlines in a result's folder, by finding."""
    files: dict[int, Path] = {}
    for file in sorted((folder / OUTLINES_FOLDER).glob("[!.@$_]*")):
        stem = without_suffix(file.name).removesuffix(".seg")
        if not stem.isdecimal() or not 0 < int(stem) <= _HIGHEST_NUMBER or int(stem) in files:
            raise InputError(f"{file} must be the one outline named after its finding's number, such as 3.nii.gz.")
        files[int(stem)] = file
    return files


@dataclass
class ReportNotes:
    """Text that needs the model or the input to write, and names no patient."""

    model: str
    warnings: list[str]

    @classmethod
    def of(cls, record: StudyRecord, model: str) -> "ReportNotes":
        return cls(model, list(dict.fromkeys(notice.text for notice in record.notices if notice.severity != SHIFT)))

    def save(self, folder: Path) -> None:
        write_document(folder / REPORT_NOTES_FILE, self, REVIEW_FORMAT)

    @classmethod
    def load(cls, folder: Path) -> "ReportNotes":
        return read_document(folder / REPORT_NOTES_FILE, cls, REVIEW_FORMAT)
