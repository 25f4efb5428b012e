"""evaluation.json and audit.json: what `evaluate` found, for the panel and for scripts."""

from dataclasses import dataclass, field
from pathlib import Path

from .documents import read_document, write_document

EVALUATION_FORMAT = 1
EVALUATION_FILE = "evaluation.json"
AUDIT_FILE = "audit.json"
SUMMARY_FILE = "summary.csv"
REPORT_FILE = "report.html"
STUDIES_FOLDER = "studies"
LESION_FILE = "lesion.nii.gz"  # in a study's folder, in the space of its maps

INTENSITY = "intensity"
CONFOUNDED, NO_EVIDENCE, UNDETERMINED = "confounded", "no_evidence", "undetermined"
VERDICT_TITLES = {CONFOUNDED: "Confounded", NO_EVIDENCE: "No evidence of confounding", UNDETERMINED: "Undetermined"}

MEASURE_TITLES = {
    "ap_voxel": "Voxel AP",
    "auc_voxel": "Voxel AUC",
    "ap_sample": "Study AP",
    "auc_sample": "Study AUC",
    "ap_whole_image": "Whole-image AP",
    "ap_per_study": "AP per study",
    "auc_per_study": "AUC per study",
    "ap_pooled": "Pooled AP",
    "dice": "Dice of the findings",
    "dice_upper_bound": "Best Dice (upper bound)",
    "lesion_sensitivity": "Lesions found",
    "false_findings": "False findings per healthy study",
    "false_findings_per_patient": "False findings per patient",
    "lesion_f1": "Lesion F1",
    "first_finding_true": "First finding true",
    "volume_error": "Median volume error",
    "volume_icc": "Volume ICC",
}


@dataclass
class Separation:
    """How well one quantity alone tells the groups apart."""

    name: str
    auc: float  # above 0.5 where the pathological studies lie higher
    ap: float
    p: float
    test: str
    healthy: int
    pathological: int
    detail: str
    flagged: bool = False


@dataclass
class MethodAudit:
    explanation: str
    with_lesion: Separation | None = None
    without_lesion: Separation | None = None  # its voxels left out of the finished map
    rescored: Separation | None = None  # its voxels left out before the study is normalised and scored


@dataclass
class Audit:
    verdicts: dict[str, str]
    evidence: dict[str, MethodAudit]
    appearance: list[Separation]
    covariates: list[Separation]
    margin_mm: float
    limits: str

    def save(self, folder: Path) -> None:
        write_document(folder / AUDIT_FILE, self, EVALUATION_FORMAT)

    @classmethod
    def load(cls, folder: Path) -> "Audit":
        return read_document(folder / AUDIT_FILE, cls, EVALUATION_FORMAT)


@dataclass
class Estimate:
    value: float
    studies: int
    low: float | None = None  # the 95% interval over studies
    high: float | None = None
    prevalence: float | None = None  # for an AP: the share of positives, which is the AP of guessing


@dataclass
class OperatingPoint:
    """Means over studies, if findings started at this threshold."""

    threshold: float
    lesion_sensitivity: float
    false_findings_per_patient: float
    false_findings: float | None  # per healthy study


@dataclass
class EvaluatedStudy:
    id: str  # its files are in STUDIES_FOLDER/id
    label: str
    scores: dict[str, float]  # by row
    ap: dict[str, float]


@dataclass
class EvaluationRecord:
    region: str
    spacing: int
    rows: dict[str, str]  # name -> title: the methods, the user's maps and plain intensity
    summary: dict[str, dict[str, Estimate]]  # by row, then by measure; what cannot be computed is absent
    studies: list[EvaluatedStudy]
    failures: dict[str, str]  # the studies left out, by id, with the reason
    notes: list[str]
    settings: dict[str, str]  # all that is needed to repeat it
    recipe: str  # a hash of the inputs and settings, by which a rerun knows finished work
    figures: dict[str, str] = field(default_factory=dict)  # title -> path within the folder
    operating_points: dict[str, list[OperatingPoint]] = field(default_factory=dict)  # by row, highest threshold first

    def save(self, folder: Path) -> None:
        write_document(folder / EVALUATION_FILE, self, EVALUATION_FORMAT)

    @classmethod
    def load(cls, folder: Path) -> "EvaluationRecord":
        return read_document(folder / EVALUATION_FILE, cls, EVALUATION_FORMAT)
