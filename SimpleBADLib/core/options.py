"""Each verb's options. They give the command's flags, the library's keywords, the panel's arguments and the recipe."""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from .errors import InputError

PathLike = str | os.PathLike[str]
Names = str | Iterable[str]  # a list, or text with commas
Pairs = Mapping[str, Any] | Iterable[str]  # a mapping, or texts of the form NAME=VALUE

ENGINES = ("torch", "ants")
SPACINGS = (1, 2)
REGIONS = ("head", "brain")
SPACES = ("patient", "reference", "template")
PROJECTIONS = ("published", "orthogonal")
DEFAULT_EPOCHS = 70
DEFAULT_DRAWS, DEFAULT_SEED = 100_000, 2020
MIN_TRAINING_STUDIES = 5
WEAKEST_CANDIDATE = 3.5  # on the scale of the fused map


def require_choice(option: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{value!r} is not a valid {option}. Choose from {', '.join(map(str, choices))}.")


def require_enough(count: int, source: str, what: str = "usable studies") -> None:
    if count < MIN_TRAINING_STUDIES:
        raise InputError(f"Too few studies: {source} has {count} {what}, and {MIN_TRAINING_STUDIES} are needed.")


def as_names(names: str | Iterable[object]) -> list[str]:
    listed = names.split(",") if isinstance(names, str) else map(str, names)
    return [name.strip() for name in listed if name.strip()]


def option(default: Any, help: str, in_recipe: bool = False, **parsing: Any) -> Any:
    """`in_recipe` marks one that changes a study's files. `parsing` is as for argparse."""
    return field(default=default, metadata={"in_recipe": in_recipe, "parsing": {"help": help, **parsing}})


def _switch(help: str) -> Any:
    return option(False, help, in_recipe=True, action="store_true")


def _device() -> Any:
    return option("auto", "auto (default), cpu, cuda or cuda:N")


def _start() -> Any:
    return option(None, "a rough ITK transform from the template to the reference sequence", metavar="FILE")


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for declared in fields(self):
            value, choices = getattr(self, declared.name), declared.metadata["parsing"].get("choices")
            if choices and value != declared.default:
                require_choice(declared.name, value, choices)

    @property
    def recipe(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.metadata["in_recipe"]}

    def shared_with[Other: Options](self, other: type[Other]) -> Other:
        return other(**{each.name: getattr(self, each.name) for each in fields(other) if hasattr(self, each.name)})

    def as_flags(self) -> list[str]:
        """The command line's form of those that are not at their default."""
        flags = []
        for declared in fields(self):
            flag, value = flag_of(declared.name), getattr(self, declared.name)
            if value is None or value == declared.default:
                continue
            if isinstance(value, Mapping):
                value = [f"{name}={item}" for name, item in value.items()]
            if not isinstance(value, list | tuple):
                flags.append(flag if value is True else f"{flag}={value}")
            elif declared.metadata["parsing"].get("action") in ("append", "extend"):
                flags += [f"{flag}={item}" for item in value]
            else:
                flags.append(f"{flag}={','.join(as_names(value))}")
        return flags


def flag_of(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    assign: Pairs = option(
        (), "gives every series or file of a name a sequence, or none", action="append", metavar="NAME=SEQUENCE"
    )


@dataclass(frozen=True, kw_only=True)
class AlignOptions(ReadOptions):
    spacing: int | None = option(None, "voxel size in mm (default: the model's, or 1)", type=int, choices=SPACINGS)
    engine: str | None = option(None, "for registration (default: the model's, or torch)", choices=ENGINES)
    same_patient: bool = option(False, "go on where the scans seem to show two people", action="store_true")
    device: str = _device()


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(AlignOptions):
    scheduler: str | None = option(
        None, "of a Dask cluster that takes the studies (default: this machine)", metavar="ADDRESS"
    )


@dataclass(frozen=True, kw_only=True)
class RegisterOptions(ClusterOptions):
    start: PathLike | None = _start()


@dataclass(frozen=True, kw_only=True)
class TrainOptions(ClusterOptions):
    methods: Names | None = option(None, "some of bm,cm,pm,ae,fused (default: all but ae)", metavar="LIST")
    region: str | None = option(None, "default: brain for skull-stripped scans, or else head", choices=REGIONS)
    sequences: Names | None = option(
        None, "such as T1,FLAIR (default: those that half of the studies have)", metavar="LIST"
    )
    epochs: int = option(DEFAULT_EPOCHS, "the most that the autoencoder trains", type=int, metavar="N")
    projection: str = option("published", "the form of PM (default: published)", choices=PROJECTIONS)
    cache: PathLike | None = option(
        None,
        "keeps the aligned studies for later trainings (default: $SIMPLEBAD_CACHE, or none are kept)",
        metavar="DIR",
    )


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(AlignOptions):
    model: Any = option(None, "a folder written by train (default: none, for the fused map alone)", metavar="MODEL")
    methods: Names | None = option(None, "some of bm,cm,pm,ae,fused (default: all of the model's)", metavar="LIST")


@dataclass(frozen=True, kw_only=True)
class ExamineOptions(ScoreOptions):
    space: str = option(
        "patient",
        "the grid of the maps: patient (default), reference, template, or a sequence such as FLAIR",
        in_recipe=True,
    )
    z_maps: bool = _switch("also give each sequence's signed z-map")
    normal_ranges: bool = _switch("also give each sequence's normal range, for the panel")
    maps_only: bool = _switch("leave out the report and the aligned sequences, as the panel does")
    identify: bool = _switch("name the study and its files in the report")
    prior: Any = option(
        None, "an earlier exam of the same patient, to compare with", nargs="+", action="extend", metavar="INPUT"
    )
    any_order: bool = option(False, "go on where the prior exam is dated later", action="store_true")
    threshold: float | None = option(
        None,
        f"where findings start on the fused map, from {WEAKEST_CANDIDATE} (default: the model's, or 5)",
        in_recipe=True,
        type=float,
        metavar="X",
    )
    start: PathLike | None = _start()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and not 0 < self.threshold < math.inf:
            raise InputError(f"{self.threshold} is not a valid threshold. Give a positive number, such as 5.")


@dataclass(frozen=True, kw_only=True)
class DetectOptions(ExamineOptions, ClusterOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(ScoreOptions, ClusterOptions):
    maps: Pairs = option((), "adds a row for your own maps, DIR/ID.nii.gz", action="append", metavar="NAME=DIR")
    labels: str | Iterable[str | int] = option(
        (), "the masks' labels that are lesion, by number or name (default: all)", metavar="LIST"
    )
    label_file: PathLike | None = option(None, "ITK-SNAP's label descriptions, which name the labels", metavar="FILE")
    region: str | None = option(None, "the voxels that are ranked (default: the model's, or brain)", choices=REGIONS)
    draws: int = option(DEFAULT_DRAWS, "of the bootstrap (default: 100000)", type=int, metavar="N")
    seed: int = option(DEFAULT_SEED, "of the bootstrap", type=int, metavar="N")


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    accept: str | Iterable[int] | None = option(
        None, "the findings to export: numbers, all or none (default: those accepted in the panel)", metavar="LIST"
    )
    dicom: PathLike | None = option(
        None, "the series that the SEG refers to (default: the one that was examined)", metavar="PATH"
    )
    identify: bool = _switch("name the study and its files in the report")


@dataclass(frozen=True, kw_only=True)
class OutlineOptions(Options):
    at: str | Iterable[object] | None = option(None, "a point in the lesion, in the reference's RAS", metavar="R,A,S")
    on: str | None = option(None, "the sequence to grow it on (default: FLAIR, or the next best)", metavar="SEQUENCE")
    review: PathLike | None = option(None, "a folder with the review so far (default: the result)", metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class DemoOptions(Options):
    methods: Names | None = option(None, "some of bm,cm,pm,ae,fused (default: all)", metavar="LIST")
    studies: int = option(20, "the size of the training cohort", type=int, metavar="N")
    epochs: int = option(2, "the most that the autoencoder trains", type=int, metavar="N")
    device: str = _device()
