"""study.json: what `register` and `detect` did to one study."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .documents import read_document, write_document
from .method_kinds import finding_method
from .notices import SHIFT, WARNING, Notice
from .version import SOFTWARE

STUDY_FORMAT = 1
STUDY_FILE = "study.json"
EXAMINED_FILE = "examined.nii.gz"
FINDINGS_TABLE = "findings.csv"
STUDIES_TABLE = "studies.csv"
FINDINGS_FILE = "findings.nii.gz"
CANDIDATES_FILE = "candidates.nii.gz"
ENHANCING_FILE = "enhancing.nii.gz"
RESOLVED_FILE = "resolved.nii.gz"
CHANGE_FILE = "change.nii.gz"
CHANGED_FILE = "changed.nii.gz"
REPORT_FILE = "report.html"
NORMAL_RANGES_FILE = "normal-ranges.nrrd"


@dataclass
class Quality:
    """The check of one sequence's registration: to the template for the reference, to the reference for the rest."""

    passed: bool
    information: float  # mutual information, in nats
    sharpness: float  # the share of it that is lost when the image is displaced
    coverage: float  # the share of the template's brain that the sequence covers
    problem: str = ""

    @property
    def rank(self) -> tuple[bool, float]:
        """Higher is better."""
        return self.passed, self.sharpness


@dataclass
class DisplayScale:
    """Fixed by the model's out-of-sample scores, never by the study."""

    threshold: float  # the overlay starts here
    maximum: float  # and saturates here
    calibrated: bool  # False where it is estimated from other sets of sequences


@dataclass
class VoxelLayout:
    """One scan's voxels, with their axes in LPS order. Unlike its transform, this holds if its header is changed."""

    to_voxels: list[list[float]]  # 4x4, from template points to (x, y, z) indices
    slice_axis: int
    slice_numbers: list[int]  # along that axis
    numbered_by_dicom: bool  # or else by the order in the file
    series_number: int | None = None


@dataclass
class Finding:
    """A cluster of the fused map."""

    number: int  # its rank, from 1, and its value in `FINDINGS_FILE`
    side: str  # the patient's: left, right, midline or bilateral
    region: str
    strength: float  # on the scale of the fused map
    peak_mni: list[float]  # RAS millimetres in the template
    peak_ras: list[float]  # RAS millimetres in the reference sequence's space
    volume_ml: float  # in the patient, like the diameter
    diameter_mm: float
    deviations: dict[str, float]  # sequence -> signed standard deviations, largest first
    healthy_rate: float | None = None  # the share of held-out healthy studies with a finding as strong
    pattern: str = ""  # of its signal, such as "enhancing, bright on FLAIR"
    location: str = ""  # such as "periventricular"
    enhancing_ml: float | None = None  # None without a sequence after contrast
    axial_mm: float | None = None  # the longest axial diameter
    shown_on: str = ""  # the sequence on which it stands out most
    change: str = ""  # since the prior exam, if there is one: see core/change.py
    prior_volume_ml: float | None = None  # 0 if it is new, and None if it was not compared


@dataclass
class PriorExam:
    """The earlier exam that a study was compared with."""

    id: str
    sequences: dict[str, str]  # name -> source file, for those that were compared; the first shows change best
    transforms: dict[str, list[list[float]]]  # 4x4, from the current reference's points to the sequence's, both LPS
    series: dict[str, str] = field(default_factory=dict)  # by sequence, in words that identify nobody
    interval_days: int | None = None  # None unless both exams are dated


@dataclass
class Totals:
    count: int = 0
    volume_ml: float = 0.0
    by_location: dict[str, "Totals"] = field(default_factory=dict)  # most findings first


@dataclass
class StudyRecord:
    id: str
    sequences: dict[str, str]  # name -> source file, for those that were used
    reference: str
    stripped: bool
    engine: str
    spacing: int
    space: str
    transforms: dict[str, list[list[float]]]  # 4x4, from template points to the sequence's points, both LPS
    quality: dict[str, Quality]  # dropped sequences included
    recipe: str  # a hash of the images and settings, by which a rerun knows finished work
    warnings: list[str] = field(default_factory=list)  # the messages of its notices, but for the shifts
    b_value: float | None = None
    model_id: str | None = None
    region: str | None = None
    scores: dict[str, float] = field(default_factory=dict)  # method -> the study's score; its map is `map_file(method)`
    scales: dict[str, DisplayScale] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # method -> reason
    fingerprints: dict[str, str] = field(default_factory=dict)  # of each sequence's voxels
    findings: list[Finding] | None = None  # None without a fused map
    candidates: list[Finding] = field(default_factory=list)  # below the threshold, numbered on from the findings
    shifts: list[str] = field(default_factory=list)  # how the study is unlike the model's cohort, a sentence each
    notices: list[Notice] = field(default_factory=list)
    series: dict[str, str] = field(default_factory=dict)  # by sequence, in words that identify nobody
    layouts: dict[str, VoxelLayout] = field(default_factory=dict)  # by sequence; version 0.1 has none
    after_contrast: list[str] = field(default_factory=list)  # the sequences that surely are
    files: list[str] = field(default_factory=list)  # that were written beside it
    prior: PriorExam | None = None
    totals: Totals | None = None  # of the findings; version 0.1 has none
    software: str = SOFTWARE

    def __post_init__(self) -> None:
        if not self.notices:  # version 0.1 kept messages only, and its warnings may name the patient
            self.notices = [Notice("shift", SHIFT, message) for message in self.shifts]
            self.notices += [Notice("warning", WARNING, "", message) for message in self.warnings]

    @property
    def finding_method(self) -> str | None:
        return finding_method(self.scales)

    @property
    def map_sequence(self) -> str | None:
        """The sequence in whose physical space the maps lie, or None for the template's."""
        return None if self.space == "template" else self.space if self.space in self.sequences else self.reference

    @property
    def finding_threshold(self) -> float:
        return self.scales[self.finding_method or ""].threshold

    def add_notices(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self.notices.append(notice)
            (self.shifts if notice.severity == SHIFT else self.warnings).append(notice.message)

    def save(self, folder: Path) -> None:
        write_document(folder / STUDY_FILE, self, STUDY_FORMAT)

    @classmethod
    def load(cls, folder: Path) -> "StudyRecord":
        return read_document(folder / STUDY_FILE, cls, STUDY_FORMAT)


def map_file(name: str) -> str:
    return f"{name}.nii.gz"


def aligned_file(sequence: str) -> str:
    """A sequence on the grid of the maps. It is there only if the head had moved."""
    return map_file(f"aligned_{sequence}")


def examined_file(method: str) -> str:
    """It is there only if the method examined less than `EXAMINED_FILE` marks."""
    return map_file(f"examined_{method}")


def prior_file(sequence: str) -> str:
    """The prior exam in the current reference's space, with the current scan's shading and intensities."""
    return map_file(f"prior_{sequence}")


def subtraction_file(sequence: str) -> str:
    """The current scan minus the prior, in the same space and units, and 0 where they were not compared."""
    return map_file(f"subtraction_{sequence}")
