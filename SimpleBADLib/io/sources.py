"""A source names one 3D image: a file or folder and, after a '#', which of the images in it is meant.

An image in memory is a source too.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.options import PathLike
from ..core.sequence_kinds import SEQUENCE_KINDS
from ..core.sequences import MASK, is_image_file, recognise

_BIDS_PARTS = ("anat", "dwi")
_DICOM_PREAMBLE = 128
_PAIR = r"(?:study|series|uid|b|echo|part)=[\w.\-]*"
_SELECTING = re.compile(rf"(.*)#({_PAIR}(?:,{_PAIR})*)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class MemoryImage:
    image: Any = field(repr=False)  # of SimpleITK or nibabel
    name: str

    def __str__(self) -> str:
        return f"<{self.name} in memory>"


Source = Path | MemoryImage
ImageLike = Any  # a path, a SimpleITK image or a nibabel image


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def is_image(thing: object) -> bool:
    """Told without importing either library."""
    return isinstance(thing, MemoryImage) or hasattr(thing, "GetPixelID") or hasattr(thing, "dataobj")


def as_source(image: ImageLike, name: str) -> Source:
    """`name` is what messages call an image in memory."""
    if isinstance(image, str | os.PathLike):
        return as_path(image)
    if not is_image(image):
        raise InputError(f"The {name} is a {type(image).__name__}. Give a path, a SimpleITK image or a nibabel image.")
    return image if isinstance(image, MemoryImage) else MemoryImage(image, name)


def path_of(source: Source) -> Path:
    """For messages and records. That of an image in memory leads nowhere."""
    return source if isinstance(source, Path) else Path(str(source))


def source_in(place: Path, selector: Mapping[str, str]) -> Path:
    """Such as `dwi.nii.gz#b=1000`, or `folder/#series=5`."""
    if not selector:
        return place
    text = "#" + ",".join(f"{key}={value}" for key, value in selector.items())
    return place / text if place.is_dir() else place.with_name(place.name + text)


def split_source(source: Path) -> tuple[Path, dict[str, str]]:
    found = _SELECTING.fullmatch(source.name)
    if not found:
        return source, {}
    return source.parent / found[1], dict(pair.split("=") for pair in found[2].split(","))


def source_exists(source: Source) -> bool:
    """Unlike Path.exists, it does not raise on text that is no path."""
    return isinstance(source, MemoryImage) or os.path.exists(split_source(source)[0])  # noqa: PTH110


def visible_entries(folder: Path) -> list[Path]:
    """Without what operating systems and file servers leave in folders."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX", "@eaDir", "$")))
    return sorted(entries, key=lambda entry: entry.name)


def _image_files(folder: Path) -> list[Path]:
    return [entry for entry in visible_entries(folder) if is_image_file(entry.name) and not entry.is_dir()]


def is_part_of_a_study(folder: Path) -> bool:
    """A folder of image files that is named as in BIDS, or after their sequence. "T2" may also be a time point."""
    name, sequences = folder.name.lower(), {sequence.lower(): sequence for sequence in SEQUENCE_KINDS}
    if not (name in (*_BIDS_PARTS, *sequences) and folder.is_dir() and (files := _image_files(folder))):
        return False
    return name in _BIDS_PARTS or {recognise(file.name) for file in files} <= {sequences[name], MASK, None}


def images_in(folder: Path) -> list[Path]:
    parts = [folder, *filter(is_part_of_a_study, visible_entries(folder))]
    return [file for part in parts for file in _image_files(part)]


def is_dicom(file: Path) -> bool:
    if is_image_file(file.name) or not file.is_file():
        return False
    try:
        with file.open("rb") as stream:
            start = stream.read(_DICOM_PREAMBLE + 4)
    except OSError:
        return False
    return start[_DICOM_PREAMBLE:] == b"DICM" or start.startswith(b"\x08\x00")  # some archives drop the preamble


def files_under(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """At any depth. Links are followed, except back up."""
    if (real := folder.resolve()) in _above:
        return
    for entry in visible_entries(folder):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and os.access(entry, os.R_OK):
            yield from files_under(entry, _above | {real})
