"""Priors that are written as formulas: Gaussian zones of the template, alike in both hemispheres."""

from dataclasses import dataclass
from functools import cache

import torch

from ...alignment.skull import skull_grid
from ...io.grids import RAS_TO_LPS
from .volumes import VOXEL_MM

EVERYWHERE = 1e4  # as a width


@dataclass(frozen=True)
class Zone:
    name: str
    centre: tuple[float, float, float]  # millimetres from the midline, to the front and upwards
    widths: tuple[float, float, float]  # standard deviations
    height: float


@cache
def zone_map(zones: tuple[Zone, ...], device: torch.device) -> torch.Tensor:
    """(z, y, x) on the skull's box at 2 mm: the highest of the zones."""
    grid = skull_grid(int(VOXEL_MM))
    first = (RAS_TO_LPS @ grid.to_world)[:3, 3].tolist()
    x, y, z = (
        start + VOXEL_MM * torch.arange(size, device=device) for start, size in zip(first, grid.size, strict=True)
    )
    highest = torch.zeros(grid.shape, device=device)
    for zone in zones:
        across, along, up = (
            torch.exp(-(((axis - centre) / width) ** 2) / 2)
            for axis, centre, width in zip((x.abs(), y, z), zone.centre, zone.widths, strict=True)
        )
        highest = torch.maximum(highest, zone.height * up[:, None, None] * along[:, None] * across)
    return highest
