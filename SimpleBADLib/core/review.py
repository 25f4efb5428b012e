"""What `export` reads beside study.json: the reader's verdicts, and what the report says of the model."""

from dataclasses import dataclass, field
from pathlib import Path

from .documents import read_document, write_document
from .notices import SHIFT
from .study_record import StudyRecord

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


@dataclass
class Review:
    accepted: list[int] = field(default_factory=list)
    rejected: list[int] = field(default_factory=list)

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
