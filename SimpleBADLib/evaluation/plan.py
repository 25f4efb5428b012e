"""What an evaluation is to do, checked before any image is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..alignment.template import Region, template_region
from ..core.atomic import inner_folder
from ..core.errors import InputError
from ..core.evaluation_record import INTENSITY
from ..core.options import METHOD_TITLES, REGIONS, SPACINGS, require_choice
from ..core.sequences import is_image_file, is_valid_name, without_suffix
from ..io.cohorts.selection import PathLike
from ..io.study import Selection
from ..model.appearance import Appearance
from ..model.model import Model

MapFolders = Mapping[str, PathLike] | Iterable[str] | str

_RESERVED = (INTENSITY, "examined", "lesion")


@dataclass(frozen=True, eq=False)
class EvaluationPlan:
    model: Model | None
    methods: list[str]
    maps: dict[str, Path]  # the user's rows, each with its folder
    region: Region
    engine: str
    labels: list[str]
    label_file: Path | None
    unmasked_is_healthy: bool

    @property
    def titles(self) -> dict[str, str]:
        own = {name: METHOD_TITLES[name] for name in self.methods}
        return own | {name: name for name in self.maps} | {INTENSITY: "Plain intensity"}

    @property
    def sequences(self) -> list[str] | None:
        return self.model.card.sequences if self.model else None

    @cached_property
    def appearance(self) -> Appearance:
        return Appearance(self.region)

    def __getstate__(self) -> dict[str, Any]:
        """The region's voxels do not travel to a cluster, whose workers have them."""
        return vars(self) | {"region": (self.region.name, self.region.spacing)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, region=region_to_evaluate(state["model"], *state["region"]))


def region_to_evaluate(model: Model | None, region: str | None, spacing: int | None) -> Region:
    if model is None:
        require_choice("region", region or "brain", REGIONS)
        require_choice("spacing", spacing or 1, SPACINGS)
        return template_region(region or "brain", spacing or 1)
    own = model.region
    if (region or own.name, spacing or own.spacing) != (own.name, own.spacing):
        raise InputError(f"{model.folder} is evaluated on its own region and grid: the {own.name} at {own.spacing} mm.")
    return own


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
