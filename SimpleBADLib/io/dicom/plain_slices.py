"""Slices rewritten as plain single-frame DICOM files, numbered by position and without a word on the patient.

dcm2niix trusts instance numbers and frame order for some makers, and then stacks slices out of order without
failing. It also tells a series' volumes apart by rules for each maker. Given these files, it needs neither.
"""

from pathlib import Path

import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate, generate_frames
from pydicom.valuerep import format_number_as_ds

from ...core.errors import InputError
from .headers import Slice, group_of, number_of, values_of

_PIXEL_FORMAT = (
    *("Rows", "Columns", "SamplesPerPixel", "PhotometricInterpretation"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
)
_ANY_UID = "2.25.1"


class SliceWriter:
    """Reads a multi-frame file once for all of its slices that are written in a row."""

    def __init__(self) -> None:
        self._file: Path | None = None

    def write(self, slices: list[Slice], spacing: float, folder: Path) -> None:
        """`slices` are one volume, in the order of their places."""
        for number, part in enumerate(slices, 1):
            if part.file != self._file:
                self._file, (self._source, self._frames) = part.file, _read(part.file)
            plain = _plain(part, self._source, self._frames[part.frame or 0])
            plain.InstanceNumber, plain.SOPInstanceUID = number, f"{_ANY_UID}.{number}"
            plain.SliceThickness = format_number_as_ds(spacing)
            plain.save_as(folder / f"{number}.dcm", enforce_file_format=True)


def _read(file: Path) -> tuple[Dataset, list[bytes]]:
    try:
        source = pydicom.dcmread(file, force=True)
        count, pixels = len(source.get("PerFrameFunctionalGroupsSequence") or [0]), source.PixelData
        if source["PixelData"].is_undefined_length:
            frames = list(generate_frames(pixels, number_of_frames=count))
        else:
            size = source.Rows * source.Columns * source.BitsAllocated // 8
            frames = [pixels[start : start + size] for start in range(0, len(pixels) - size + 1, size)]
        if len(frames) < count:
            raise EOFError
    except Exception as error:  # pydicom raises many kinds
        raise InputError(f"{file} is damaged or cut short.") from error
    return source, frames


def _plain(part: Slice, source: Dataset, frame: bytes) -> Dataset:
    plain = Dataset()
    plain.file_meta = FileMetaDataset()
    syntax = source.file_meta.get("TransferSyntaxUID")
    compressed = source["PixelData"].is_undefined_length
    keeps_syntax = compressed or syntax == uid.ExplicitVRBigEndian
    plain.file_meta.TransferSyntaxUID = syntax if keeps_syntax else uid.ExplicitVRLittleEndian
    plain.SOPClassUID, plain.Modality, plain.SeriesNumber = uid.MRImageStorage, "MR", 1
    plain.StudyInstanceUID = plain.SeriesInstanceUID = _ANY_UID
    for keyword in _PIXEL_FORMAT:
        setattr(plain, keyword, next(iter(values_of(source, keyword)), None))
    scaling = group_of(source, part.frame or 0, "PixelValueTransformationSequence")
    numbers = {
        "ImagePositionPatient": part.position,
        "ImageOrientationPatient": part.axes,
        "PixelSpacing": part.spacing[::-1],
        "RescaleSlope": [number_of(scaling, "RescaleSlope") or 1.0],
        "RescaleIntercept": [number_of(scaling, "RescaleIntercept") or 0.0],
    }
    for keyword, values in numbers.items():
        setattr(plain, keyword, list(map(format_number_as_ds, values)))
    plain.add_new("PixelData", "OB" if compressed else "OW", encapsulate([frame]) if compressed else frame)
    return plain
