"""The part of the template that lies inside the skull, as a region and as a box."""

from functools import cache

import torch

from ..io.grids import Grid
from .template import Region, model_grid, template_on

# Beyond the template's brain. A patient's brain may reach there, and the skull that lies there guides the fit.
_REACH_MM = 7
# In z, y and x from the grid's corner. It holds that reach, and its middle in x is the grid's.
_BOX_MM = ((0, 176), (12, 212), (12, 180))


def skull_box(spacing: int) -> tuple[slice, ...]:
    return tuple(slice(start // spacing, stop // spacing) for start, stop in _BOX_MM)


def skull_grid(spacing: int) -> Grid:
    return model_grid(spacing).cropped(skull_box(spacing))


@cache
def inside_skull(spacing: int) -> Region:
    mask = torch.zeros(model_grid(spacing).shape, dtype=torch.bool)
    mask[skull_box(spacing)] = template_on("brain_distance", skull_grid(spacing)) < _REACH_MM - 0.01
    return Region.of_mask("inside of the skull", spacing, mask)


def on_model_grid(values: torch.Tensor, spacing: int) -> torch.Tensor:
    """From the box (z, y, x), with NaN around it."""
    volume = values.new_full(model_grid(spacing).shape, torch.nan)
    volume[skull_box(spacing)] = values
    return volume
