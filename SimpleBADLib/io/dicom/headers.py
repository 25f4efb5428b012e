"""What DICOM headers say about each slice. Classic files hold one slice, and enhanced files many."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from ...core.sequences import is_diffusion, recognise, shell_of
from ..sources import is_dicom

# Clinical files break the standard's rules on values all the time, and pydicom's remarks would quote those values.
warnings.filterwarnings("ignore", module="pydicom")

_SIEMENS_B, _GE_B, _PHILIPS_B, _GE_COMPONENT = 0x0019100C, 0x00431039, 0x20011003, 0x0043102F
_GE_COMPONENTS = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_GE_B_OFFSET = 1_000_000_000  # added to the b-value in series that have several


@dataclass(frozen=True, slots=True)
class Slice:
    file: Path
    frame: int | None  # within a multi-frame file
    instance: str
    position: tuple[float, ...]  # LPS, of the first pixel
    axes: tuple[float, ...]  # along a row, then along a column
    size: tuple[int, int]  # columns, rows
    spacing: tuple[float, ...]  # along a row, then along a column
    image_type: tuple[str, ...]
    echo_time: float | None
    b_value: float | None


def read_header(file: Path) -> Dataset | None:
    """None for what is not a DICOM image: a viewer, a DICOMDIR, a report."""
    if not is_dicom(file):
        return None
    try:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        return header if header.get("SeriesInstanceUID") and header.get("Rows") else None
    except Exception:  # pydicom raises many kinds on damaged files; the gap that one leaves is found later
        return None


def values_of(header: Dataset, key: str | int) -> list[Any]:
    try:
        value = header[Tag(key)].value
    except Exception:  # absent, or not what its type says
        return []
    if isinstance(value, bytes):  # a private element whose type the file does not state
        value = value.decode("latin-1").strip("\0 ").split("\\")
    if isinstance(value, pydicom.Sequence):
        return list(value)
    values = value if isinstance(value, list | MultiValue) else [value]
    return [entry for entry in values if entry is not None and entry != ""]


def numbers_of(header: Dataset, key: str | int) -> tuple[float, ...]:
    try:
        numbers = tuple(float(value) for value in values_of(header, key))
    except (ValueError, TypeError):
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


def number_of(header: Dataset, *keys: str | int) -> float | None:
    return next((numbers[0] for key in keys if (numbers := numbers_of(header, key))), None)


def text_of(header: Dataset, *keys: str | int) -> str:
    return " ".join(str(value).strip() for key in keys for value in values_of(header, key))


def group_of(header: Dataset, frame: int, name: str) -> Dataset:
    """A functional group of an enhanced file. A classic file has the same facts at its top level."""
    if frames := values_of(header, "PerFrameFunctionalGroupsSequence"):
        for holder in (frames[frame], *values_of(header, "SharedFunctionalGroupsSequence")):
            if items := values_of(holder, name):
                return items[0]
    return header


def slices_of(file: Path, header: Dataset) -> list[Slice]:
    frames = len(values_of(header, "PerFrameFunctionalGroupsSequence"))
    return [_slice(file, header, frame) for frame in range(frames)] or [_slice(file, header, None)]


def _slice(file: Path, header: Dataset, frame: int | None) -> Slice:
    def group(name: str) -> Dataset:
        return header if frame is None else group_of(header, frame, name)

    kind, diffusion = group("MRImageFrameTypeSequence"), group("MRDiffusionSequence")
    words: Sequence[str] = [
        *(values_of(kind, "FrameType") or values_of(header, "ImageType")),
        *values_of(kind, "ComplexImageComponent"),
        *(["ISOTROPIC"] if text_of(diffusion, "DiffusionDirectionality") == "ISOTROPIC" else []),
    ]
    maker = text_of(header, "Manufacturer").upper()
    if maker.startswith("GE") and (component := _GE_COMPONENTS.get(int(number_of(header, _GE_COMPONENT) or 0))):
        words = [*words, component]
    return Slice(
        file,
        frame,
        text_of(header, "SOPInstanceUID"),
        numbers_of(group("PlanePositionSequence"), "ImagePositionPatient"),
        numbers_of(group("PlaneOrientationSequence"), "ImageOrientationPatient"),
        (int(number_of(header, "Columns") or 0), int(number_of(header, "Rows") or 0)),
        numbers_of(group("PixelMeasuresSequence"), "PixelSpacing")[::-1],
        tuple(str(word).strip().upper() for word in words),
        number_of(group("MREchoSequence"), "EffectiveEchoTime", "EchoTime"),
        _b_value(diffusion, header, maker),
    )


def _b_value(diffusion: Dataset, header: Dataset, maker: str) -> float | None:
    private = {"SI": _SIEMENS_B, "GE": _GE_B, "PH": _PHILIPS_B}.get(maker[:2])
    echo_planar = "EP" in values_of(header, "ScanningSequence")
    if private == _GE_B and not echo_planar and not is_diffusion(recognise(text_of(header, "SeriesDescription"))):
        private = None  # other sequences keep other numbers there
    found = number_of(diffusion, "DiffusionBValue")
    if not found and private and private in header:
        found = number_of(header, private)
    if found is None and (named := re.match(r"\W?(?:ep|re)_b(\d+)(?!\d|_\d)", text_of(header, "SequenceName"))):
        found = float(named[1])  # survives the removal of Siemens' private elements
    return None if found is None else shell_of(found % _GE_B_OFFSET)
