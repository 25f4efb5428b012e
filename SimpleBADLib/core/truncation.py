"""Finds files that ITK cut short. On a full disk its NIfTI, NRRD and transform writers report success."""

import errno
import gzip
import math
import os
import re
import zlib
from pathlib import Path

from .nifti_header import read_nifti_header

_GZIP_MODULUS = 2**32
_NRRD_HEADER_LIMIT = 1 << 20
_NRRD_TYPES = {b"char": 1, b"short": 2, b"long": 8, b"int": 4, b"float": 4, b"double": 8}


def require_whole_files(folder: Path) -> None:
    for pattern, is_whole in (("*.nii.gz", _is_whole_nifti), ("*.nrrd", _is_whole_nrrd), ("*.tfm", _is_whole_tfm)):
        for file in folder.rglob(pattern):
            if not is_whole(file):
                raise OSError(errno.ENOSPC, "Only a part of it reached the disk", str(file))


def gzip_length(file: Path) -> int:
    """A gzip stream ends with the length of its content."""
    with file.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        return int.from_bytes(stream.read(), "little")


def _is_whole_nifti(file: Path) -> bool:
    try:
        return read_nifti_header(file).file_bytes % _GZIP_MODULUS == gzip_length(file)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return False


def _is_whole_nrrd(file: Path) -> bool:
    with file.open("rb") as stream:
        header, gap, _ = stream.read(_NRRD_HEADER_LIMIT).partition(b"\n\n")
    if not (gap and (sizes := re.search(rb"(?m)^sizes:(.*)", header))):
        return False
    length = math.prod(map(int, sizes[1].split())) * _sample_bytes(header)
    if b"encoding: raw" in header:
        return file.stat().st_size == len(header + gap) + length
    return gzip_length(file) == length % _GZIP_MODULUS


def _sample_bytes(header: bytes) -> int:
    kind = header.partition(b"\ntype:")[2].partition(b"\n")[0]
    return next((size for word, size in _NRRD_TYPES.items() if word in kind), 0)


def _is_whole_tfm(file: Path) -> bool:
    return re.search(rb"FixedParameters:.*\n\Z", file.read_bytes()) is not None
