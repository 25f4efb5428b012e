"""The voxels of a DICOM stack, through dcm2niix. It is given one volume at a time."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dcm2niix
import numpy as np

from ...core.errors import InputError
from ...core.series_choice import Corrections, choose
from ..grids import Grid, apply
from ..images import read_volumes
from ..scratch import scratch_folder
from .description import describe
from .plain_slices import SliceWriter
from .series import Stack, sources_of, stacks_at
from .slice_geometry import corners_of, is_mosaic, volumes_of

_OPTIONS = {
    "-g": "i",  # ignore the user's defaults file
    "-b": "n",
    "-z": "n",
    "-x": "i",  # neither crop nor turn
    "-f": "image",
    "-o": "out",
}
_TOLERANCE = 0.25  # of a voxel


def one_stack(source: Path, sequence: str | None = None) -> tuple[Stack, Path]:
    """The stack that a source means, and its exact source. Within one series, `sequence` picks the fitting one."""
    stacks = stacks_at(source)
    if not stacks:
        raise InputError(f"{source} is no NIfTI, NRRD or MetaImage file, and holds no such DICOM series.")
    if len(stacks) == 1:
        return stacks[0], source
    found = list(map(describe, stacks, sources_of(stacks, [stack.folder for stack in stacks])))
    if sequence and len({stack.keys["uid"] for stack in stacks}) == 1:
        for corrections in (None, Corrections({found[0].names[0]: sequence}, found)):
            for stack, verdict in zip(stacks, choose(found, corrections), strict=True):
                if verdict.used and verdict.sequence == sequence:
                    return stack, verdict.series.source
    titles = "; ".join(series.title for series in found[:8])
    raise InputError(f"{source} holds {len(found)} images ({titles}). `inspect` lists each with its source.")


def read_stack(stack: Stack, source: Path) -> tuple[np.ndarray, Grid]:
    """(volumes, z, y, x). Several volumes are the directions of one b-value."""
    series = describe(stack, source)
    if "COLOUR" in series.image_type or "NOT MR" in series.image_type:
        raise InputError(f"{source} ({series.label}) is {series.passed_over_as}.")
    if series.why_unusable:
        raise InputError(f"{source} ({series.label}) cannot be used: {series.why_unusable}.")
    if is_mosaic(stack.slices[0]):  # only dcm2niix knows where Siemens notes the places of a mosaic's tiles
        return _convert(partial(_copy, stack.files), source)
    writer, volumes = SliceWriter(), []
    for slices in volumes_of(stack.slices):
        values, grid = _convert(partial(writer.write, slices, series.slice_spacing or 1.0), source)
        if not _lies_on(stack, grid):
            raise InputError(f"{source} ({series.label}) cannot be used: its slices do not form one upright stack.")
        volumes.append(values)
    return np.concatenate(volumes), grid


def _copy(files: list[Path], folder: Path) -> None:
    for index, file in enumerate(files):
        shutil.copyfile(file, folder / f"{index}.dcm")


def _convert(fill: Callable[[Path], None], source: Path) -> tuple[np.ndarray, Grid]:
    with scratch_folder() as folder:
        for name in ("in", "out"):
            (folder / name).mkdir()
        fill(folder / "in")
        arguments = [word for pair in _OPTIONS.items() for word in pair]
        run = dcm2niix.main([*arguments, "in"], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
        # Where it takes slices for tilted or uneven, it adds a resampled copy under a longer name.
        written = sorted((folder / "out").glob("*.nii"), key=lambda file: len(file.name))
        if run.returncode or not written:
            raise InputError(
                f"{source} cannot be converted: a file is damaged or in a rare encoding ({_complaint(run)})."
            )
        try:
            return read_volumes(written[0])
        except InputError as error:
            raise InputError(str(error).replace(str(written[0]), str(source))) from error


def _complaint(run: subprocess.CompletedProcess) -> str:
    lines = (run.stdout + run.stderr).decode(errors="replace").splitlines()
    return next((line.strip() for line in lines if line.startswith("Error")), f"dcm2niix ended with {run.returncode}")


def _lies_on(stack: Stack, grid: Grid) -> bool:
    """Whether the converted grid is the one that the headers state, slice for slice."""
    indices = apply(grid.to_index, corners_of(stack.slices))
    whole = indices.round()
    spanned = (whole.min(0) == 0).all() and (whole.max(0) == np.array(grid.size) - 1).all()
    return bool(spanned and np.abs(indices - whole).max() < _TOLERANCE)
