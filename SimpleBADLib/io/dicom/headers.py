"""What DICOM headers say about each slice. Classic files hold one slice, and enhanced files many."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import pydicom
from pydicom.dataset import Dataset
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from ...core.dicom_b_value import PRIVATE_B_TAGS, stated_b_value
from ..sources import is_dicom

# Clinical files break the standard's rules on values all the time, and pydicom's remarks would quote those values.
warnings.filterwarnings("ignore", module="pydicom")

_GE_COMPONENT = 0x0043102F
_GE_COMPONENTS = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_NUMBER_OF_FRAMES, _PER_FRAME_GROUPS = 0x00280008, 0x52009230
_PRIVATE_CREATORS = (0x00190010, 0x00430010, 0x20010010)  # which tell pydicom the types of those elements
_KEYWORDS = """
    StudyInstanceUID SeriesInstanceUID SOPInstanceUID SOPClassUID Modality SeriesNumber SeriesDescription ProtocolName
    PatientID PatientName PatientBirthDate PatientAge PatientSex Manufacturer ManufacturerModelName BodyPartExamined
    StudyDate SeriesDate SeriesTime AcquisitionDate AcquisitionTime AcquisitionDateTime MagneticFieldStrength
    ImageType ComplexImageComponent ScanningSequence SequenceName MRAcquisitionType EchoPulseSequence FlipAngle
    EchoPlanarPulseSequence RepetitionTime EchoTime EffectiveEchoTime InversionTime InversionTimes InversionRecovery
    DiffusionBValue DiffusionDirectionality ContrastBolusAgent ContrastBolusAgentSequence ContrastBolusVolume
    ImagePositionPatient ImageOrientationPatient PixelSpacing RescaleSlope RescaleIntercept NumberOfFrames Rows Columns
    SamplesPerPixel PhotometricInterpretation BitsAllocated BitsStored PixelRepresentation
    InstanceNumber SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
"""
_tag = cache(Tag)
_TAGS: list[Any] = list(map(_tag, (*_KEYWORDS.split(), *PRIVATE_B_TAGS.values(), _GE_COMPONENT, *_PRIVATE_CREATORS)))
_ASCII_TYPES = ("CS", "DS", "IS", "UI")
_REMEMBERED_FILES = 4096  # so that a study's headers are read once, to find its series and to decode them


@dataclass(frozen=True, slots=True, eq=False)
class Slice:
    file: Path
    header: Dataset  # only `_KEYWORDS`, and of the frames only the first
    pixels_at: int  # the offset of the file's unread rest
    frame: int | None  # within a multi-frame file
    instance: str
    position: tuple[float, ...]  # LPS, of the first pixel
    axes: tuple[float, ...]  # along a row, then along a column
    size: tuple[int, int]  # columns, rows
    spacing: tuple[float, ...]  # along a row, then along a column
    image_type: tuple[str, ...]
    echo_time: float | None
    b_value: float | None
    scaling: tuple[float, float]  # slope and intercept


def slices_in(file: Path) -> list[Slice]:
    """Empty for what is not a DICOM image: a viewer, a DICOMDIR, a report."""
    status = file.stat()
    return _read_slices(file, file.absolute(), status.st_mtime_ns, status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=_REMEMBERED_FILES)
def _read_slices(file: Path, *version: object) -> list[Slice]:
    if not is_dicom(file):
        return []
    try:
        with file.open("rb") as stream:
            read = read_partial(stream, _after_the_last_tag(), force=True, specific_tags=_TAGS)
            header, pixels_at = Dataset(read), stream.tell()  # without a deflated file's whole content
    except Exception:  # pydicom raises many kinds on damaged files; the gap that one leaves is found later
        return []
    if not (values_of(header, "SeriesInstanceUID") and number_of(header, "Rows")):
        return []
    header.file_meta = read.file_meta
    if not (frames := values_of(header, "PerFrameFunctionalGroupsSequence")):
        return [_slice(file, header, pixels_at, None)]
    slices = [_slice(file, header, pixels_at, frame) for frame in range(len(frames))]
    header.PerFrameFunctionalGroupsSequence = frames[:1]
    return slices


def _after_the_last_tag() -> Callable[..., bool]:
    """Tells pydicom where to stop. In a classic file, only private sequences that are slow to parse lie beyond."""
    last = PRIVATE_B_TAGS["PH"]

    def is_beyond(tag: int, *_: object) -> bool:
        nonlocal last
        last = _PER_FRAME_GROUPS if int(tag) == _NUMBER_OF_FRAMES else last
        return int(tag) > last

    return is_beyond


def values_of(header: Dataset, key: str | int) -> list[Any]:
    try:
        if (element := header.get_item(_tag(key))) is None:
            return []
        value = element.value if element.VR in _ASCII_TYPES else header[element.tag].value
    except Exception:  # not what its type says
        return []
    if isinstance(value, bytes):  # plain text, which pydicom is slow to convert, or a private element of no stated type
        value = [word.strip("\0 ") for word in value.decode("latin-1").split("\\")]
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


def _slice(file: Path, header: Dataset, pixels_at: int, frame: int | None) -> Slice:
    def group(name: str) -> Dataset:
        return header if frame is None else group_of(header, frame, name)

    kind, diffusion = group("MRImageFrameTypeSequence"), group("MRDiffusionSequence")
    scaling = group("PixelValueTransformationSequence")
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
        header,
        pixels_at,
        frame,
        text_of(header, "SOPInstanceUID"),
        numbers_of(group("PlanePositionSequence"), "ImagePositionPatient"),
        numbers_of(group("PlaneOrientationSequence"), "ImageOrientationPatient"),
        (int(number_of(header, "Columns") or 0), int(number_of(header, "Rows") or 0)),
        numbers_of(group("PixelMeasuresSequence"), "PixelSpacing")[::-1],
        tuple(str(word).strip().upper() for word in words),
        number_of(group("MREchoSequence"), "EffectiveEchoTime", "EchoTime"),
        stated_b_value(number_of(diffusion, "DiffusionBValue"), partial(text_of, header), partial(number_of, header)),
        (number_of(scaling, "RescaleSlope") or 1.0, number_of(scaling, "RescaleIntercept") or 0.0),
    )
