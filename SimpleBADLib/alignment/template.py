"""The bundled ICBM152 2009c template, its masks, and the grids that models live on."""

from dataclasses import dataclass
from functools import cache, lru_cache, reduce

import numpy as np
import torch

from ..core.resources import TEMPLATE
from ..io.grids import RAS_TO_LPS, Grid, affine
from ..io.images import read_image
from .filters import regrid

HALF = 0.4999  # many interpolated voxels lie at exactly a half, where rounding must not decide
_EXTENT_MM = (192, 224, 192)
_FIRST_CORNER_RAS = np.array([-96.5, -130.5, -78.5])


@cache
def template_image(name: str) -> tuple[np.ndarray, Grid]:
    """T1w, T2w, gm, wm, csf, brain_mask or head_mask, between 0 and 1, or brain_distance, in millimetres."""
    values, grid = read_image(TEMPLATE / f"{name}.nii.gz")
    return values.astype(np.float32), grid


def model_grid(spacing: int) -> Grid:
    size = tuple(extent // spacing for extent in _EXTENT_MM)
    return Grid(size, RAS_TO_LPS @ affine(np.eye(3) * spacing, _FIRST_CORNER_RAS + spacing / 2))


def template_on(name: str, grid: Grid) -> torch.Tensor:
    """A template image on a grid with the template's axes."""
    values, template_grid = template_image(name)
    return regrid(torch.from_numpy(values), template_grid, grid)


@dataclass(frozen=True, eq=False)
class Region:
    """The voxels of a model's grid that are stored and scored. Their order is that of the flattened array."""

    name: str
    spacing: int
    mask: torch.Tensor  # bool (z, y, x)
    indices: torch.Tensor  # (voxels,), into the flattened grid

    @classmethod
    def of_mask(cls, name: str, spacing: int, mask: torch.Tensor) -> "Region":
        return cls(name, spacing, mask, mask.flatten().nonzero()[:, 0])

    @property
    def key(self) -> tuple[str, int]:
        """Two threads may each build the same region."""
        return self.name, self.spacing

    @property
    def grid(self) -> Grid:
        return model_grid(self.spacing)

    def to_volume(self, values: torch.Tensor, outside: float = 0.0) -> torch.Tensor:
        """(..., voxels) to (..., z, y, x)."""
        volume = values.new_full((*values.shape[:-1], self.mask.numel()), outside)
        volume[..., self.indices.to(values.device)] = values
        return volume.unflatten(-1, self.mask.shape)


@cache
def template_region(name: str, spacing: int) -> Region:
    return Region.of_mask(name, spacing, template_on(f"{name}_mask", model_grid(spacing)) > HALF)


@lru_cache(4)
def united(*regions: Region) -> tuple[Region, list[torch.Tensor | None]]:
    """One region that holds them all, and where in it each one's voxels are: None for the first that is all of it."""
    if len(regions) == 1:
        return regions[0], [None]
    whole = Region.of_mask("union", regions[0].spacing, reduce(torch.logical_or, (region.mask for region in regions)))
    same = next((region for region in regions if len(region.indices) == len(whole.indices)), None)
    return whole, [None if region is same else region.mask[whole.mask].nonzero()[:, 0] for region in regions]
