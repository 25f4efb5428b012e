"""What ITK does not check or report about a NIfTI header.

Slicer reads NIfTI through ITK too. So ITK's choice between qform and sform stands, and maps lie where Slicer shows
their source.
"""

import gzip
import math
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from .grids import RAS_TO_LPS, Grid, apply
from .scratch import scratch_folder

SUFFIXES = (".nii", ".nii.gz")

_HEADER_BYTES, _NIFTI_2_HEADER_BYTES = 348, 540
_DIM, _BITPIX, _PIXDIM, _CODES, _SROW = 40, 72, 76, 252, 280  # offsets
_NOTABLE_MM = 1.0


@dataclass(frozen=True, eq=False)
class Header:
    order: str  # of bytes, for struct
    size: tuple[int, ...]
    file_bytes: int  # uncompressed
    pixdim: tuple[float, ...]  # the qform's handedness, then the voxel size
    has_qform: bool
    has_sform: bool
    sform: np.ndarray  # 4x4, to LPS

    @property
    def is_only_sheared(self) -> bool:
        """ITK refuses a sheared sform unless there is a qform. Its own test is a little laxer than this one."""
        direction = self.sform[:3, :3] / np.linalg.norm(self.sform[:3, :3], axis=0).clip(1e-9)
        return not self.has_qform and not np.allclose(direction @ direction.T, np.eye(3), rtol=0, atol=9e-5)


def _opened(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def read_header(path: Path) -> Header | None:
    """None for other formats."""
    if not path.name.lower().endswith(SUFFIXES):
        return None
    with _opened(path) as file:
        raw = file.read(_HEADER_BYTES)
    orders = {int.from_bytes(raw[:4], "little"): "<", int.from_bytes(raw[:4], "big"): ">"}
    if _NIFTI_2_HEADER_BYTES in orders:
        raise InputError(f"{path} is NIfTI-2, which ITK does not read. Save it as NIfTI-1.")
    if len(raw) < _HEADER_BYTES or not (order := orders.get(_HEADER_BYTES)):
        raise EOFError("it has no NIfTI header")
    dimensions, *size = struct.unpack_from(f"{order}8h", raw, _DIM)
    (bits,), (*pixdim, offset) = (struct.unpack_from(order + f, raw, at) for f, at in (("h", _BITPIX), ("9f", _PIXDIM)))
    qform, sform = struct.unpack_from(f"{order}2h", raw, _CODES)
    rows = np.reshape([*struct.unpack_from(f"{order}12f", raw, _SROW), 0, 0, 0, 1], (4, 4))
    file_bytes = int(np.nan_to_num(offset)) + math.prod(size[:dimensions]) * bits // 8
    return Header(order, tuple(size[:dimensions]), file_bytes, tuple(pixdim), qform > 0, sform > 0, RAS_TO_LPS @ rows)


def check(header: Header, path: Path) -> None:
    volume = np.linalg.det(np.nan_to_num(header.sform)) if header.has_sform else 0
    if not header.has_qform and not volume:
        raise InputError(f"{path} states no orientation (qform and sform are unset), so left and right are unknown.")
    if header.has_qform and volume and (volume < 0) != (header.pixdim[0] < 0):
        raise InputError(f"The qform and sform of {path} are mirror images, so left and right are unknown.")
    spacing = np.linalg.norm(header.sform[:3, :3], axis=0)
    if (
        not header.has_qform
        and len(header.size) > 2
        and not np.allclose(spacing, np.abs(header.pixdim[1:4]), rtol=0.02)
    ):
        raise InputError(f"The sform and pixdim of {path} state different voxel sizes, so viewers disagree about it.")
    # ITK fills what a truncated NIfTI file lacks with zeros, and says nothing.
    stored = path.stat().st_size
    if path.suffix.lower() == ".gz":
        with path.open("rb") as file:
            file.seek(-4, 2)
            stored = int.from_bytes(file.read(4), "little")  # gzip ends with the size, unless it has several members
        if stored != header.file_bytes:
            with gzip.open(path) as stream:
                stored = stream.seek(header.file_bytes)
    if stored < header.file_bytes:
        raise EOFError(f"it has {stored:,} of {header.file_bytes:,} bytes")


@contextmanager
def readable(header: Header, path: Path) -> Iterator[Path]:
    """The file, or a copy whose voxels ITK reads. The copy of a sheared file has upright axes."""
    # Beside x.nii, ITK reads the header of x.nii.gz with the voxels of x.nii.
    if not header.is_only_sheared and not (path.suffix.lower() == ".gz" and path.with_suffix("").exists()):
        yield path
        return
    with scratch_folder() as folder:
        with _opened(path) as original, (folder / "copy.nii").open("wb") as copy:
            shutil.copyfileobj(original, copy)
            if header.is_only_sheared:
                copy.seek(_SROW)
                copy.write(struct.pack(f"{header.order}12f", *(np.eye(3, 4) * header.pixdim[1:5]).ravel()))
        yield folder / "copy.nii"


def disagreement(path: Path, grid: Grid) -> str | None:
    """A warning if the file was placed on `grid` although its sform, which other programs prefer, says otherwise."""
    header = read_header(path)
    if not header or not header.has_sform:
        return None
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(grid.size) - 1)).astype(float)
    apart = np.linalg.norm(apply(header.sform, corners) - apply(grid.to_world, corners), axis=1).max()
    if not apart > _NOTABLE_MM:
        return None
    return (
        f"The qform and sform of {path.name} are up to {apart:.0f} mm apart. The results lie where Slicer shows it. "
        "A program that follows the sform shows it elsewhere."
    )
