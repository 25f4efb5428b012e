"""One test study's truth and the user's maps of it: read, checked, and placed in the template."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import affine_transform

from ..alignment.aligned_study import AlignedStudy, LoadedStudy
from ..alignment.masks import Placement, mask_in_region, uncropped, whole_voxel_steps
from ..alignment.placing import locate_lesions
from ..alignment.resampling import resample_volumes
from ..alignment.template import Region, template_region
from ..core.documents import digest
from ..core.errors import InputError
from ..core.notices import Notice
from ..io.grids import Grid
from ..io.images import read_exact_values
from ..io.masks import Mask, read_study_mask
from ..io.study import HEALTHY, PATHOLOGICAL, Study
from .lesions import Lesions
from .plan import EvaluationPlan, find_map
from .study_measures import lesion_and_margin

_MOST = 0.5


@dataclass(frozen=True, eq=False)
class UserMap:
    values: torch.Tensor  # (z, y, x), NaN where not examined
    grid: Grid
    path: Path

    @classmethod
    def read(cls, path: Path) -> "UserMap":
        """Keeps the order of the scores: float32 would make one value of every 1 − p that is near 1."""
        stored, grid = read_exact_values(path)
        values = torch.from_numpy(stored.astype(np.promote_types(stored.dtype, np.float32)))
        finite = values[values.isfinite()]
        low, high = map(float, finite.aminmax()) if len(finite) else (0.0, 0.0)
        beyond = high - low or abs(high) or 1  # an infinity ranks beyond the rest, but cannot be interpolated
        return cls(values.nan_to_num_(torch.nan, high + beyond, low - beyond), grid, path)


@dataclass(frozen=True, eq=False)
class StudyInputs:
    loaded: LoadedStudy
    label: str
    mask: Mask | None  # never empty
    maps: dict[str, UserMap]
    notices: list[Notice]

    @property
    def study(self) -> Study:
        return self.loaded.study

    @cached_property
    def content(self) -> str:
        maps = {
            name: (hashlib.sha256(own.values.numpy().data).hexdigest(), own.grid.to_world.round(4).tolist())
            for name, own in self.maps.items()
        }
        mask = self.mask and self.mask.content
        return digest(self.loaded.study.id, self.loaded.content, self.label, mask, maps)


def read_inputs(loaded: LoadedStudy, plan: EvaluationPlan) -> StudyInputs:
    study = loaded.study
    notices = plan.trained_on.check(loaded) if plan.trained_on else []
    mask = read_study_mask(study, plan.labels, plan.label_file)
    marked = mask if mask and mask.inside.any() else None
    if marked and study.label == HEALTHY:
        raise InputError(f"{marked.path} marks a lesion, but the study is labelled {HEALTHY}.")
    if mask and not marked and (study.label == PATHOLOGICAL or (plan.labels and not study.label)):
        cause = f"has no voxel of the labels {', '.join(plan.labels)}" if plan.labels else "is empty"
        raise InputError(f"{mask.path} {cause}, and the study is not labelled {HEALTHY}.")
    if not (study.label or mask or plan.unmasked_is_healthy):
        raise InputError(f"{study.id} has neither a label nor a mask, so it belongs to neither group.")
    files = {name: find_map(folder, name, study.id) for name, folder in plan.maps.items()}
    maps = {name: UserMap.read(file) for name, file in files.items() if file}
    return StudyInputs(loaded, study.label or (PATHOLOGICAL if marked else HEALTHY), marked, maps, notices)


@dataclass(frozen=True, eq=False)
class Truth:
    mask: Mask  # over the whole field of the image that it was drawn on
    placement: Placement
    lesions: Lesions
    lesion: torch.Tensor  # bool (voxels,) of the region
    margin: torch.Tensor


def place_truth(mask: Mask, study: AlignedStudy, region: Region) -> Truth:
    placement = locate_lesions(mask, study)
    whole = uncropped(mask, placement)
    lesions = Lesions.of(whole.inside, whole.grid, placement.transform, region.grid)
    head = template_region("head", region.spacing)
    shares = mask_in_region(mask, placement.transform, region, study.device)
    if (outside := 1 - lesions.within(head.mask.numpy()).mean()) > _MOST:
        raise InputError(f"{mask.path} misses the head: {outside:.0%} of it lies outside. Is it this study's mask?")
    return Truth(whole, placement, lesions, *lesion_and_margin(shares, lesions, region))


def carried(
    volume: torch.Tensor, source: Grid, target: Grid, to_source: np.ndarray, nearest: bool = False
) -> torch.Tensor:
    """(z, y, x) on another grid, NaN where not covered. Voxels that coincide are copied, so that ties stay ties."""
    relation = source.to_index @ to_source @ target.to_world
    if not (nearest or whole_voxel_steps(relation)):
        return resample_volumes(volume[None], source, target, to_source)[0]
    steps, shift = relation[2::-1, 2::-1], relation[2::-1, 3]
    copied = affine_transform(
        volume.cpu().numpy(), steps, shift, target.shape, order=0, mode="grid-constant", cval=np.nan
    )
    return torch.from_numpy(copied).to(volume.device)
