"""What ITK does not check or report about a NIfTI image.

Slicer reads NIfTI through ITK too. So ITK's choice between qform and sform stands, and maps lie where Slicer shows
their source.
"""

import gzip
import math
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.nifti_header import NiftiHeader, open_nifti
from ..core.notices import WARNING, Notice
from ..core.truncation import gzip_length
from .grids import RAS_TO_LPS, Grid, apply

SUFFIXES = (".nii", ".nii.gz")

_NOTABLE_MM = 1.0
_SHEAR_TOLERANCE = 9e-5  # a little stricter than ITK's
_SPACING_TOLERANCE = 0.02
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}


def sform_of(header: NiftiHeader) -> np.ndarray:
    """4x4, to LPS millimetres."""
    return RAS_TO_LPS @ np.vstack([np.reshape(header.sform_rows, (3, 4)) * header.mm_per_unit, (0, 0, 0, 1)])


def has_upright_sform(header: NiftiHeader) -> bool:
    """ITK uses no sheared sform, and refuses the file unless it has a qform."""
    axes = sform_of(header)[:3, :3]
    direction = axes / np.linalg.norm(axes, axis=0).clip(1e-9)
    return header.sform_code > 0 and np.allclose(direction @ direction.T, np.eye(3), rtol=0, atol=_SHEAR_TOLERANCE)


def is_only_sheared(header: NiftiHeader) -> bool:
    return not header.qform_code and not has_upright_sform(header)


def check_orientation(header: NiftiHeader, name: object) -> None:
    sform = np.nan_to_num(sform_of(header))
    volume = np.linalg.det(sform) if header.sform_code else 0
    if not header.qform_code and not volume:
        raise InputError(f"{name} states no orientation (qform and sform are unset), so left and right are unknown.")
    if header.qform_code and volume and (volume < 0) != (header.pixdim[0] < 0):
        raise InputError(f"The qform and sform of {name} are mirror images, so left and right are unknown.")
    spacing = np.linalg.norm(sform[:3, :3], axis=0) / header.mm_per_unit
    agree = np.allclose(spacing, np.abs(header.pixdim[1:4]), rtol=_SPACING_TOLERANCE)
    if not header.qform_code and len(header.size) > 2 and not agree:
        raise InputError(f"The sform and pixdim of {name} state different voxel sizes, so viewers disagree about it.")


def require_whole(header: NiftiHeader, path: Path) -> None:
    """ITK fills what a truncated file lacks with zeros, and says nothing."""
    compressed = path.suffix.lower() == ".gz"
    length = gzip_length(path) if compressed else path.stat().st_size
    if compressed and length != header.file_bytes:  # it may have several members
        with gzip.open(path) as stream:
            length = stream.seek(header.file_bytes)
    if length < header.file_bytes:
        raise EOFError(f"it has {length:,} of {header.file_bytes:,} bytes")


def read_voxels(header: NiftiHeader, path: Path) -> np.ndarray:
    """(volumes, z, y, x), where ITK would not read them, or not as they are. It is slower than ITK."""
    if header.datatype not in _TYPES:
        raise InputError(f"{path} holds several values per voxel (colour or complex). Give one 3D volume.")
    with open_nifti(path) as file:
        kind = header.byte_order + _TYPES[header.datatype]
        values = np.frombuffer(file.read(), kind, math.prod(header.size), header.voxel_offset)
    values, (slope, intercept) = values.reshape(-1, *header.size[2::-1]), header.scaling
    return values if header.scaling == (1, 0) else values.astype(float) * slope + intercept


def as_itk_reads(values: np.ndarray) -> np.ndarray:
    """With 0 for what is no number, and in one of its types."""
    values = np.nan_to_num(values, posinf=0, neginf=0) if values.dtype.kind == "f" else values
    return values.astype(np.uint8 if values.dtype == bool else values.dtype.newbyteorder("="), copy=False)


def disagreement(header: NiftiHeader | None, grid: Grid, sequence: str | None, path: Path) -> Notice | None:
    """If the image was placed on `grid` although its sform, which other programs prefer, says otherwise."""
    if not header or not header.sform_code:
        return None
    apart = np.linalg.norm(apply(sform_of(header) - grid.to_world, grid.corner_indices), axis=1).max()
    text = (
        f"The qform and sform of the {sequence or 'scan'} are up to {apart:.0f} mm apart. The results lie where Slicer "
        "shows it. A program that follows the sform shows it elsewhere."
    )
    return Notice("qform_and_sform", WARNING, text, f"It is {path.name}.") if apart > _NOTABLE_MM else None
