"""model.json, which is safe to hand on, and the training log, which is not."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .documents import read_document, write_document
from .errors import InputError
from .method_kinds import METHOD_KINDS
from .options import PROJECTIONS, REGIONS, SPACINGS
from .progress import Epoch
from .sequences import is_valid_name

MODEL_FORMAT = 2
MODEL_FILE = "model.json"
TRAINING_LOG_FILE = "training.json"


@dataclass
class ScoreDistribution:
    """One method's scores on training studies that were held out of its fit."""

    levels: list[float]  # quantile levels, rising
    voxel_quantiles: list[float]  # at each level, the median over studies
    study_scores: list[float]  # sorted, so that they cannot be matched to rows of the cohort


@dataclass
class GridCard:
    spacing: int
    size: list[int]  # x, y, z
    origin_ras: list[float]
    region: str
    voxels: int  # inside the region


@dataclass(frozen=True)
class Settings:
    engine: str = "torch"
    projection: str = "published"
    epochs: int | None = None


@dataclass
class Trait:
    """One measure of a sequence's appearance, over the cohort."""

    centre: float
    spread: float


@dataclass
class CohortSummary:
    studies: int
    masked_studies: int  # patients, of whom only the lesion-free tissue was learned
    stripped: bool
    studies_per_sequence: dict[str, int]
    fingerprints: list[str] = field(default_factory=list)  # only in models of 0.1; now in the private folder
    b_values: list[float] = field(default_factory=list)
    age_range: list[float] | None = None
    traits: dict[str, dict[str, Trait]] = field(default_factory=dict)  # by sequence
    equipment: dict[str, list[str]] = field(
        default_factory=dict
    )  # the scanners and field strengths, where all are known


@dataclass
class AutoencoderCard:
    history: list[Epoch]
    best_epoch: int
    validation_studies: int


@dataclass
class ModelCard:
    id: str  # a hash of the cohort's content and the settings
    sequences: list[str]
    methods: list[str]
    grid: GridCard
    settings: Settings
    cohort: CohortSummary
    calibration: dict[str, dict[str, ScoreDistribution]]  # by method, then by `sequence_set_key`
    autoencoder: AutoencoderCard | None = None
    revisions: dict[str, int] = field(default_factory=dict)  # of each method when it was calibrated; format 1 has none

    def __post_init__(self) -> None:
        if unknown := [method for method in self.methods if method not in METHOD_KINDS]:
            raise InputError(
                f"The model has the method {unknown[0]!r}, which is not known here. If a script added it, open the "
                "model in Python, after register_method."
            )
        if not (
            self.sequences
            and all(map(is_valid_name, self.sequences))
            and all(map(self.calibration.get, self.methods))
            and self.grid.spacing in SPACINGS
            and self.grid.region in REGIONS
            and self.settings.projection in PROJECTIONS
        ):
            raise ValueError("its sequences, methods, grid or settings are not valid")

    def is_calibrated(self, method: str) -> bool:
        """False once the method's scores have changed since the model was trained."""
        return self.revisions.get(method, 1) == METHOD_KINDS[method].revision

    def save(self, model: Path) -> None:
        write_document(model / MODEL_FILE, self, MODEL_FORMAT)

    @classmethod
    def load(cls, model: Path) -> "ModelCard":
        if not (model / MODEL_FILE).is_file():
            raise InputError(f"{model} is not a SimpleBAD model folder: there is no {MODEL_FILE} in it.")
        return read_document(model / MODEL_FILE, cls, MODEL_FORMAT)


@dataclass
class Identity:
    """What may tell that a test study is of someone who was trained on."""

    fingerprints: list[str]  # hashes of its images' voxels
    patients: list[str]  # hashes of who its headers say it is
    subject: str
    is_stated: bool  # the subject was given, and does not just follow from the id
    places: list[str]  # the folders that hold something named after the subject, on the way to its scans


@dataclass
class TrainingLog:
    """Which studies a model learned from. It names them, so it lives in the private folder."""

    model_id: str
    used: list[str]
    left_out: dict[str, str]  # study id -> reason
    warnings: list[str]
    to_review: dict[str, float] = field(default_factory=dict)  # study id -> fused score, of those that look abnormal
    methods: list[str] = field(default_factory=list)  # whose private files lie beside it
    identities: list[Identity] = field(default_factory=list)

    def save(self, private: Path) -> None:
        write_document(private / TRAINING_LOG_FILE, self, MODEL_FORMAT)

    @classmethod
    def load(cls, private: Path) -> "TrainingLog":
        return read_document(private / TRAINING_LOG_FILE, cls, MODEL_FORMAT)

    @classmethod
    def of(cls, private: Path, model_id: str) -> "TrainingLog | None":
        """None if the folder is absent or another model's."""
        log = cls.load(private) if (private / TRAINING_LOG_FILE).is_file() else None
        return log if log and log.model_id == model_id else None


def private_folder(model: Path) -> Path:
    """The folder beside a model that holds patient data."""
    model = model.resolve()
    return model.with_name(model.name + ".private")


def sequence_set_key(sequences: Iterable[str]) -> str:
    """Names a set of sequences, given in the model's order."""
    return "+".join(sequences)
