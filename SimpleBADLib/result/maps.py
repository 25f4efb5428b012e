"""Writes a study's maps in the space that was asked for."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import numpy as np
import torch

from ..alignment.aligned_study import LoadedStudy
from ..alignment.registration import Alignment
from ..alignment.resampling import resample_volumes
from ..alignment.skull import skull_grid
from ..alignment.template import Region, model_grid
from ..core.errors import InputError
from ..core.options import FUSED, METHOD_TITLES
from ..core.study_record import EXAMINED_FILE, NORMAL_RANGES_FILE, examined_file, map_file
from ..io.grids import Grid
from ..io.images import write_image
from ..methods.fused.deviations import Expectation
from ..methods.fused.volumes import VOXEL_MM


def grid_of_maps(loaded: LoadedStudy, alignment: Alignment, spacing: int, space: str) -> Grid:
    if space == "template":
        return model_grid(spacing)
    reference = loaded.scans[alignment.reference]
    grid = reference.stored_grid if space == "reference" else reference.grid.isotropic(spacing)
    if grid.is_sheared:
        raise InputError(f"{reference.path} has sheared axes, which a NIfTI map cannot share. Use --space patient.")
    return grid


@contextmanager
def writing_maps(
    folder: Path,
    layers: dict[str, torch.Tensor],
    fused: torch.Tensor | None,
    region: Region,
    grid: Grid,
    from_template: np.ndarray | None,
) -> Iterator[None]:
    """Compresses and writes while the block runs.

    `layers` are (voxels,) of the region, and `fused` is (z, y, x). `from_template` is None in template space.
    """
    groups = [] if fused is None else [([FUSED], fused[None])]
    if layers:
        stacked = torch.stack(list(layers.values()))
        stacked.masked_fill_(stacked.isnan().any(0), torch.nan)
        groups.append((list(layers), region.to_volume(stacked, torch.nan)))
    files: dict[str, torch.Tensor] = {}
    examined = {}
    for names, volumes in groups:
        moved = (
            volumes
            if from_template is None
            else resample_volumes(volumes, region.grid, grid, np.linalg.inv(from_template))
        )
        examined[*names] = moved[0] == moved[0]
        files |= {map_file(name): volume for name, volume in zip(names, moved.nan_to_num(), strict=True)}
    files[EXAMINED_FILE] = by_any = reduce(torch.logical_or, examined.values())
    for methods, own in examined.items():
        if not torch.equal(own, by_any):
            files |= {examined_file(name): own for name in methods if name in METHOD_TITLES}

    def write(name: str) -> None:
        values = files[name].cpu().numpy()
        write_image(folder / name, values.view(np.uint8) if values.dtype == bool else values, grid)

    with ThreadPoolExecutor(torch.get_num_threads()) as writers:
        written = writers.map(write, files)
        yield
        list(written)


def write_normal_ranges(folder: Path, expectation: Expectation) -> None:
    components = torch.stack([expectation.mean, expectation.spread], 1).flatten(0, 1).permute(1, 2, 3, 0)
    grid = skull_grid(int(VOXEL_MM))
    write_image(folder / NORMAL_RANGES_FILE, components.contiguous().cpu().numpy(), grid, compressed=False)
