"""The fields of a NIfTI-1 header that say how large an image is and where it lies."""

import gzip
import math
import struct
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path

HEADER_BYTES = 348

_NIFTI_2_HEADER_BYTES = 540
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns, by the lowest three bits of xyzt_units


@dataclass(frozen=True)
class NiftiHeader:
    byte_order: str
    size: tuple[int, ...]
    datatype: int
    voxel_offset: int
    file_bytes: int  # uncompressed
    scaling: tuple[float, float]  # slope and intercept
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
        dimensions, *size, datatype, bits = struct.unpack_from(f"{order}8h14x2h", raw, offset=40)
        *numbers, units = struct.unpack_from(f"{order}11f3xB", raw, offset=76)
        *pixdim, voxel_offset, slope, intercept = (number if math.isfinite(number) else 0 for number in numbers)
        qform_code, sform_code, *sform_rows = struct.unpack_from(f"{order}2h24x12f", raw, offset=252)
        return cls(
            byte_order=order,
            size=tuple(size[:dimensions]),
            datatype=datatype,
            voxel_offset=max(int(voxel_offset), HEADER_BYTES),
            file_bytes=int(voxel_offset) + math.prod(size[:dimensions]) * bits // 8,
            scaling=(slope or 1, intercept),
            pixdim=tuple(pixdim),
            mm_per_unit=_MM_PER_UNIT.get(units % 8, 1.0),
            qform_code=max(qform_code, 0),
            sform_code=max(sform_code, 0),
            sform_rows=tuple(sform_rows),
        )


def open_nifti(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def read_nifti_header(path: Path) -> NiftiHeader:
    with open_nifti(path) as file:
        return NiftiHeader.parse(file.read(HEADER_BYTES))
