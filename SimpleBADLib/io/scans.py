"""A scan in memory: its values, its place in space, and which voxels hold data."""

import datetime
import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.notices import Notice
from ..core.sequences import LOW_B_VALUE, b_value_in, is_diffusion, is_image_file, kind_of, without_suffix
from ..core.series import Series, plane_of
from ..core.series_choice import choose
from ..core.sidecars import number_in, read_b_values, read_sidecar
from .exam_facts import date_in, patient_in
from .grids import Grid, in_lps_order
from .images import nifti_header, read_image, read_volumes, require_orientation
from .nifti import disagreement
from .sources import MemoryImage, Source, path_of, source_exists, source_in, split_source
from .voxel_checks import looks_like_a_mask, unwrapped, without_adc

_WIDTHS_MM = (10, 2000)
_PADDED_CORNERS = 6  # of eight


@dataclass(frozen=True, eq=False)
class Scan:
    values: np.ndarray  # float32 (z, y, x) in LPS order, 0 where not covered
    covered: np.ndarray  # bool, the same shape
    grid: Grid
    stored_grid: Grid  # in the file's own axis order
    path: Path  # its source, never a converted copy
    warning: Notice | None = None
    in_memory: bool = False  # then `path` only serves messages
    b_value: float | None = None
    series_number: int | None = None  # of DICOM
    image_numbers: tuple[int, ...] = ()  # as a PACS shows them, along the third axis of `stored_grid`
    date: datetime.date | None = None  # by its header or sidecar, like the patient
    patient: str = ""  # a hash

    @property
    def description(self) -> str:
        """Such as "series 5, axial, 0.9 × 0.9 × 4 mm, b = 1000". It identifies nobody."""
        number = "" if self.series_number is None else f"series {self.series_number}"
        across = self.grid.slice_axis
        plane = "" if across is None else plane_of(self.grid.to_world[:3, across].tolist())
        voxel = " × ".join(f"{round(length, 2):g}" for length in sorted(self.grid.spacing))
        return ", ".join(filter(None, (number, plane, f"{voxel} mm", f"b = {self.b_value:g}" if self.b_value else "")))

    @cached_property
    def fingerprint(self) -> str:
        """Names the voxels, whatever the file's name, format, axis order or position."""
        return hashlib.sha256(self.values.data).hexdigest()[:24]


def read_scan(source: Source, sequence: str | None = None) -> Scan:
    """Where the source holds several b-values or echoes, `sequence` tells which is meant."""
    file = split_source(path_of(source))[0]
    if not source_exists(source):
        raise InputError(f"{file} does not exist.")
    if isinstance(source, Path) and (file.is_dir() or not is_image_file(file.name)):
        scan = _read_dicom(source, sequence)
    else:
        scan = _read_file(source, sequence) if isinstance(source, Path) else _read_memory(source)
        header = nifti_header(file if isinstance(source, Path) else source)
        scan = replace(scan, warning=disagreement(header, scan.stored_grid, sequence, file))
    width = float((scan.grid.spacing * scan.grid.size).max())
    if not _WIDTHS_MM[0] <= width <= _WIDTHS_MM[1]:
        raise InputError(f"{scan.path} is {width:.3g} mm across, which no head is. Is its voxel size in millimetres?")
    if looks_like_a_mask(scan.values):
        raise InputError(f"{scan.path} holds only a few values, as a mask does. Leave it out, or name it mask=FILE.")
    return scan


def _read_memory(source: MemoryImage) -> Scan:
    return replace(as_scan(*read_image(source), path_of(source)), in_memory=True)


def _read_file(source: Path, sequence: str | None) -> Scan:
    file, selector = split_source(source)
    is_series = selector or len(read_b_values(file)) > 1
    stored, grid, source = _read_shell(source, sequence) if is_series else (*read_image(file), source)
    require_orientation(file)
    b_value = _stated_b_value(source) if is_diffusion(kind_of(sequence or without_suffix(file.name)).name) else None
    fields = read_sidecar(file)
    scan = replace(as_scan(stored, grid, source), b_value=b_value, date=date_in(fields), patient=patient_in(fields))
    series, numbers = number_in(fields, "SeriesNumber"), _usable_numbers(fields.get("InstanceNumbers"), grid)
    return replace(scan, series_number=None if series is None else int(series), image_numbers=numbers)


def _usable_numbers(numbers: object, grid: Grid) -> tuple[int, ...]:
    """Image numbers, if each slice has its own."""
    if not isinstance(numbers, list) or not all(isinstance(number, int) for number in numbers):
        return ()
    return tuple(numbers) if len(numbers) == len(set(numbers)) == grid.size[2] else ()


def _read_dicom(source: Path, sequence: str | None) -> Scan:
    from .dicom.folders import one_stack, unweighted_beside
    from .dicom.pixels import read_stack
    from .dicom.slice_geometry import image_numbers

    stack, source = one_stack(source, sequence)
    volumes, grid = read_stack(stack, source)
    if len(volumes) > 1 and (unweighted := unweighted_beside(stack, source)):
        volumes = without_adc(volumes, read_stack(unweighted, source)[0][0], stack.slices[0].b_value or 0)
    scan, fields = as_scan(_combined(volumes), grid, source), stack.exam_fields
    numbers = _usable_numbers(image_numbers(stack.slices), grid)
    scan = replace(scan, date=date_in(fields), patient=patient_in(fields), image_numbers=numbers)
    return replace(scan, b_value=stack.slices[0].b_value or None, series_number=int(stack.keys["series"]))


def _read_shell(source: Path, sequence: str | None) -> tuple[np.ndarray, Grid, Path]:
    file, selector = split_source(source)
    b_values, (volumes, grid) = read_b_values(file), read_volumes(file)
    if len(volumes) == 1 and not selector:  # such as an ADC map, named like the series that it was made from
        return volumes[0], grid, source
    if len(b_values) != len(volumes):
        raise InputError(f"{file} has {len(volumes)} volumes, and a .bval file beside it must list as many b-values.")
    shells = {f"{b_value:.0f}": b_value for b_value in sorted(b_values)}
    if not selector:
        verdicts = choose([Series(("dwi",), part=name, b_value=b_value) for name, b_value in shells.items()])
        selector = next(({"b": one.series.part} for one in verdicts if one.used and one.sequence == sequence), {})
    if (wanted := shells.get(selector.get("b", ""))) is None:
        raise InputError(
            f"{file} has the b-values {', '.join(shells)}. Name one, as in {file.name}#b={max(b_values):g}."
        )
    volumes = unwrapped(volumes)
    shell = volumes[np.array(b_values) == wanted]
    if len(shell) > 1 and min(b_values) <= LOW_B_VALUE:
        shell = without_adc(shell, volumes[np.argmin(b_values)], wanted)
    return _combined(shell), grid, source_in(file, selector)


def _combined(volumes: np.ndarray) -> np.ndarray:
    """The geometric mean, which makes a trace of the directions of one b-value."""
    if len(volumes) == 1:
        return volumes[0]
    total = np.zeros(volumes.shape[1:])
    for volume in volumes:
        with np.errstate(divide="ignore"):
            total += np.log(volume.clip(0), dtype=float)
    return np.exp(total / len(volumes))


def as_scan(stored: np.ndarray, stored_grid: Grid, path: Path) -> Scan:
    ordered, grid = in_lps_order(unwrapped(stored), stored_grid)
    values = np.array(ordered, dtype=np.float32, order="C")
    covered = _covered(values)
    np.copyto(values, 0, where=~covered)
    if not covered.any() or not ((values != values.flat[covered.argmax()]) & covered).any():
        raise InputError(f"{path} holds no image: its voxels are all the same, as a mask's are, or not numbers.")
    return Scan(values, covered, grid.rounded(), stored_grid, path)


def _covered(values: np.ndarray) -> np.ndarray:
    """False for non-numbers, and for padding that a straight line of padding joins to a face of the volume.

    So masked background, defacing and cropping are not covered, while black bone or a black lesion is.
    """
    finite = np.isfinite(values)
    signal = finite & (values != 0)
    corners = values[np.ix_(*[[0, -1]] * 3)].ravel()
    padding = np.median(corners)
    if (
        padding != 0 and (corners == padding).sum() >= _PADDED_CORNERS
    ):  # a shift of intensities has moved the padding off zero
        signal &= values != padding
    covered = finite
    for axis, length in enumerate(values.shape):
        position = np.arange(length, dtype=np.int32).astype(np.min_scalar_type(length))
        position = position.reshape([-1 if other == axis else 1 for other in range(3)])
        for distance in (position + 1, length - position):
            covered &= distance <= (signal * distance).max(axis, keepdims=True)
    return covered


def _stated_b_value(source: Path) -> float | None:
    file, selector = split_source(source)
    listed = float(selector["b"]) if selector else max(read_b_values(file), default=None)
    return listed if selector else listed or number_in(read_sidecar(file), "DiffusionBValue") or b_value_in(file.name)
