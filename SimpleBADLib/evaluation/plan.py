"""What an evaluation is to do, checked before any image is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from ..core.atomic import inner_folder
from ..core.errors import InputError
from ..core.evaluation_record import INTENSITY
from ..core.method_kinds import METHOD_KINDS, method_class
from ..core.options import PathLike
from ..core.sequences import is_image_file, is_valid_name, without_suffix
from ..io.study import Selection
from ..methods.protocol import Method
from ..model.appearance import Appearance
from ..model.overlap import TrainedOn
from ..pipeline import Pipeline

MapFolders = Mapping[str, PathLike] | Iterable[str] | str

_RESERVED = (INTENSITY, "examined", "lesion", "findings", "candidates", "enhancing")  # files of a study's folder


@dataclass(frozen=True, eq=False)
class EvaluationPlan:
    pipeline: Pipeline
    maps: dict[str, Path]  # the user's rows, each with its folder
    labels: list[str]
    label_file: Path | None
    unmasked_is_healthy: bool
    has_controls: bool = True  # healthy studies, without which the audit has nothing to compare

    @property
    def titles(self) -> dict[str, str]:
        methods = {name: METHOD_KINDS[name].title for name in self.pipeline.methods}
        return methods | {name: name for name in self.maps} | {INTENSITY: "Plain intensity"}

    @cached_property
    def appearance(self) -> Appearance:
        return Appearance(self.pipeline.region)

    @cached_property
    def trained_on(self) -> TrainedOn | None:
        return TrainedOn(self.pipeline.model) if self.pipeline.model else None

    def study_score(self, row: str, scores: torch.Tensor) -> float:
        return (method_class(row) if row in self.pipeline.methods else Method).study_score(scores)


def masks_stand_for_labels(selection: Selection) -> bool:
    """In a cohort with no label at all, a study without a mask is healthy."""
    if any(study.label for study in selection.studies):
        return False
    if not any(study.mask or study.rival_masks for study in selection.studies):
        raise InputError(f"{selection.source} has neither labels nor masks, so there is no truth to evaluate against.")
    return True


def map_folders(maps: MapFolders, methods: list[str]) -> dict[str, Path]:
    """Takes a mapping, or texts of the form NAME=DIR."""
    texts = [maps] if isinstance(maps, str) else maps
    pairs = maps.items() if isinstance(maps, Mapping) else (text.partition("=")[::2] for text in texts)
    folders: dict[str, Path] = {}
    for name, folder in pairs:
        if not folder or not is_valid_name(name):
            raise InputError(
                f"{name!r} does not name maps. Write NAME=DIR, with a name of letters, digits, '-' and '_'."
            )
        if name.lower() in map(str.lower, (*_RESERVED, *methods, *folders)):
            raise InputError(f"The name {name!r} is taken. Give the maps in {folder} another.")
        folders[name] = Path(folder).expanduser()
        if not folders[name].is_dir():
            raise InputError(f"{folder} is not a folder of maps.")
    return folders


def find_map(folder: Path, name: str, study_id: str) -> Path | None:
    """DIR/ID.nii.gz or DIR/ID/NAME.nii.gz in any image format, or else the only image in DIR/ID."""
    own_folder = inner_folder(folder, study_id)
    inside = [file for file in sorted(own_folder.glob("[!.]*")) if is_image_file(file.name)]
    beside = [file for file in sorted(folder.iterdir()) if is_image_file(file.name)]
    found = (
        [file for file in beside if without_suffix(file.name).lower() == study_id.lower()]
        or [file for file in inside if without_suffix(file.name).lower() == name.lower()]
        or inside
    )
    if len(found) > 1:
        raise InputError(f"{' and '.join(map(str, found[:3]))} could each be the map of {name}. Name it {name}.nii.gz.")
    return found[0] if found else None
