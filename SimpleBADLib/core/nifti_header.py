"""The fields of a NIfTI-1 header that say how large an image is and where it lies."""

import gzip
import math
import struct
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path

HEADER_BYTES = 348
SFORM_OFFSET = 280

_NIFTI_2_HEADER_BYTES = 540
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns, by the lowest three bits of xyzt_units


@dataclass(frozen=True)
class NiftiHeader:
    byte_order: str
    size: tuple[int, ...]
    file_bytes: int  # uncompressed
    pixdim: tuple[float, ...]  # the qform's handedness, then the voxel size
    mm_per_unit: float
    qform_code: int
    sform_code: int
    sform_rows: tuple[float, ...]

    @classmethod
    def parse(cls, raw: bytes) -> "NiftiHeader":
        orders = {int.from_bytes(raw[:4], "little"): "<", int.from_bytes(raw[:4], "big"): ">"}
        if _NIFTI_2_HEADER_BYTES in orders:
            raise EOFError("ITK does not read NIfTI-2: save it as NIfTI-1")
        if len(raw) < HEADER_BYTES or not (order := orders.get(HEADER_BYTES)):
            raise EOFError("it has no NIfTI header")
        dimensions, *size, bits = struct.unpack_from(f"{order}8h16xh", raw, offset=40)
        *pixdim, voxel_offset, units = struct.unpack_from(f"{order}9f11xB", raw, offset=76)
        qform_code, sform_code = struct.unpack_from(f"{order}2h", raw, offset=252)
        rows, size = struct.unpack_from(f"{order}12f", raw, SFORM_OFFSET), size[:dimensions]
        file_bytes = (int(voxel_offset) if math.isfinite(voxel_offset) else 0) + math.prod(size) * bits // 8
        scale = _MM_PER_UNIT.get(units % 8, 1.0)
        return cls(order, tuple(size), file_bytes, tuple(pixdim), scale, max(qform_code, 0), max(sform_code, 0), rows)


def open_nifti(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def read_nifti_header(path: Path) -> NiftiHeader:
    with open_nifti(path) as file:
        return NiftiHeader.parse(file.read(HEADER_BYTES))
