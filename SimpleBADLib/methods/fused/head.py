"""One patient's head as every kind of evidence sees it: the scans, the fitted anatomy and the normal tissue."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import torch

from ...alignment.resampling import scans_in_region
from ...alignment.skull import inside_skull, skull_box, skull_grid
from ...alignment.template import template_on
from ...core.sequences import kind_of
from ...io.grids import apply
from ...io.scans import Scan
from ..protocol import NotApplicableError
from .anatomy import Anatomy, fit_anatomy
from .deviations import Deviations, Expectation, measure_deviations
from .own_voxels import OwnVoxels
from .settings import DEFAULTS, Settings
from .surface import joined_to_brain, without_skull
from .volumes import VOXEL_MM, halved_where_covered, per_channel, sample_of

_FINE_VOXEL_MM = 1.5
_CORE_MM = -4.0  # from the brain's surface
_FEWEST_VOXELS = 5000  # of that core, which a sequence must cover: 40 ml
_LEVEL_SAMPLES = 20000
_FLOOR_QUANTILE = 0.002


@cache
def template_anatomy(device: torch.device) -> Anatomy:
    grid = skull_grid(int(VOXEL_MM))
    return Anatomy.of_template(
        *(template_on(name, grid).to(device) for name in ("wm", "gm", "T1w", "T2w", "brain_distance"))
    )


@cache
def _places_in_box(spacing: int, device: torch.device) -> torch.Tensor:
    return inside_skull(spacing).mask[skull_box(spacing)].flatten().nonzero()[:, 0].to(device)


def in_skull_box(values: torch.Tensor, spacing: int) -> torch.Tensor:
    """From (sequences, voxels) of `inside_skull` to (sequences, z, y, x), with NaN around them."""
    shape = skull_grid(spacing).shape
    volumes = values.new_full((len(values), int(np.prod(shape))), torch.nan)
    return volumes.index_copy_(1, _places_in_box(spacing, values.device), values).unflatten(1, shape)


def reading_spacing(scans: Mapping[str, Scan]) -> int:
    """Fine voxels are read at 1 mm whatever the map's spacing: less noise, and no spot skipped."""
    return 1 if min(scan.grid.spacing.min() for scan in scans.values()) < _FINE_VOXEL_MM else int(VOXEL_MM)


@dataclass(frozen=True, eq=False)
class Head:
    """Volumes lie on the skull's box at 2 mm, and have a row for each of `sequences`."""

    sequences: list[str]
    scans: torch.Tensor  # (sequences, z, y, x) in their own units, NaN where not covered
    floor: torch.Tensor  # (sequences, 1, 1, 1), in those units: no signal
    level: torch.Tensor  # the brain's median above that
    bias: torch.Tensor  # (sequences, z, y, x), multiplicative
    anatomy: Anatomy  # the template's, as it lies in the patient
    tissues: torch.Tensor  # (3, z, y, x): the patient's own white matter, grey matter and CSF; 0 where not examined
    trust: torch.Tensor  # (z, y, x), near 0 where a whole neighbourhood deviates
    joined: torch.Tensor  # (z, y, x), near 0 where a dark gap parts tissue from the brain, as it does marrow
    expectation: Expectation  # in the scans' own units
    deviations: Deviations
    settings: Settings
    originals: Mapping[str, Scan]
    transforms: Mapping[str, np.ndarray]
    _own_voxels: dict[str, OwnVoxels] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        scans: Mapping[str, Scan],
        transforms: Mapping[str, np.ndarray],
        device: torch.device,
        settings: Settings = DEFAULTS,
        resampled: torch.Tensor | None = None,
    ) -> "Head":
        """`resampled` is the scans on the skull's box at 1 or 2 mm, if they are at hand."""
        values = on_skull_box(scans, transforms, device) if resampled is None else resampled
        template = template_anatomy(device)
        if values.shape[1:] != template.distance.shape:
            values = halved_where_covered(values)
        in_core = (~values.isnan() & (template.distance < _CORE_MM)).sum((1, 2, 3))
        if not (usable := in_core >= _FEWEST_VOXELS).any():
            raise NotApplicableError("the sequences cover too little of the brain")
        values = values.masked_fill(per_channel(~usable), torch.nan)
        floor, level = _floor_and_level(values, template)
        images = (values - floor) / level
        try:
            fitted = fit_anatomy(images, template, settings)
            joined, inside = torch.ones_like(fitted.trust), without_skull(fitted.anatomy.distance)
            if (row := flair_row(list(scans))) is not None and settings.own_surface:
                flair = images[row] / fitted.bias[row]
                joined = joined_to_brain(flair, torch.maximum(fitted.anatomy.distance, template.distance))
                inside = without_skull(fitted.anatomy.distance, flair, joined)
            deviations, normal, tissues = measure_deviations(images, fitted, inside, settings)
        except torch.linalg.LinAlgError as error:
            raise NotApplicableError("no tissues can be told apart") from error
        normal = replace(normal, mean=normal.mean * level + floor, spread=normal.spread * level)
        return cls(
            sequences=list(scans),
            scans=values,
            floor=floor,
            level=level,
            bias=fitted.bias,
            anatomy=fitted.anatomy,
            tissues=tissues,
            trust=fitted.trust,
            joined=joined,
            expectation=normal,
            deviations=deviations,
            settings=settings,
            originals=scans,
            transforms=transforms,
        )

    @property
    def in_template(self) -> torch.Tensor:
        """(z, y, x), the flat index of the template's voxel for each of the patient's."""
        return self.deviations.in_template

    def first_of(self, kind: str) -> str | None:
        """A sequence of this kind, whatever the user named it."""
        return next((name for name in self.sequences if kind_of(name).name == kind), None)

    def signal(self, name: str) -> torch.Tensor:
        """(z, y, x): a scan above its floor."""
        row = self.sequences.index(name)
        return self.scans[row] - self.floor[row]

    def own_voxels(self, name: str) -> OwnVoxels:
        if name not in self._own_voxels:
            scan, transform = self.originals[name], self.transforms[name]
            self._own_voxels[name] = OwnVoxels.of(scan, transform, _skull_points(), self.scans.device)
        return self._own_voxels[name]


def flair_row(sequences: list[str]) -> int | None:
    """The first sequence on which CSF is dark and only lesions are bright."""
    kinds = enumerate(map(kind_of, sequences))
    return next((row for row, kind in kinds if kind.only_lesions_are_bright and not kind.is_diffusion), None)


def on_skull_box(scans: Mapping[str, Scan], transforms: Mapping[str, np.ndarray], device: torch.device) -> torch.Tensor:
    region = inside_skull(reading_spacing(scans))
    return in_skull_box(scans_in_region(scans, transforms, region, device), region.spacing)


@cache
def _skull_points() -> np.ndarray:
    """(n, 3) template points near the edge of the skull's inside."""
    distance = template_anatomy(torch.device("cpu")).distance.numpy()
    return apply(skull_grid(int(VOXEL_MM)).to_world, np.argwhere(np.abs(distance - 5) < 0.5)[:, ::-1])


def _floor_and_level(scans: torch.Tensor, template: Anatomy) -> tuple[torch.Tensor, torch.Tensor]:
    """Where no signal lies, which is 0 unless the scan was shifted below it, and the brain's median above that."""
    flat = scans.flatten(1)
    floor = flat[:, ::17].nanquantile(_FLOOR_QUANTILE, dim=1).clamp(max=0)
    level = flat[:, sample_of(template.distance < _CORE_MM, _LEVEL_SAMPLES)].nanmedian(1).values - floor
    if (level <= 0).any():
        raise NotApplicableError("a sequence has no signal in most of the brain")
    return per_channel(floor.nan_to_num()), per_channel(level.nan_to_num(1))
