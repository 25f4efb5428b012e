"""A loaded volume as the recognition of sequences sees it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import slicer

from ...core import sequences
from ...core.dicom_b_value import stated_b_value
from ...core.series import Series, has_agent, plane_of
from . import geometry
from .nodes import Volume

_TAGS = {  # by DICOM keyword
    "ImageType": "0008,0008",
    "StudyDate": "0008,0020",
    "SeriesTime": "0008,0031",
    "AcquisitionTime": "0008,0032",
    "Manufacturer": "0008,0070",
    "SeriesDescription": "0008,103e",
    "ManufacturerModelName": "0008,1090",
    "PatientName": "0010,0010",
    "PatientID": "0010,0020",
    "PatientBirthDate": "0010,0030",
    "PatientAge": "0010,1010",
    "ContrastBolusAgent": "0018,0010",
    "BodyPartExamined": "0018,0015",
    "ScanningSequence": "0018,0020",
    "MRAcquisitionType": "0018,0023",
    "RepetitionTime": "0018,0080",
    "EchoTime": "0018,0081",
    "InversionTime": "0018,0082",
    "MagneticFieldStrength": "0018,0087",
    "FlipAngle": "0018,1314",
    "SeriesInstanceUID": "0020,000e",
    "SeriesNumber": "0020,0011",
}
_INSTANCE_NUMBER = "0020,0013"


def instances_of(volume: Volume) -> list[str]:
    return (volume.GetAttribute("DICOM.instanceUIDs") or "").split()


def header_text(volume: Volume, name: str) -> str:
    """From Slicer's DICOM database, and empty for other volumes."""
    instances = instances_of(volume)
    return slicer.dicomDatabase.instanceValue(instances[0], _TAGS[name]) if instances else ""


def header_fields(volume: Volume) -> dict[str, object]:
    """With each slice's number, by which the report names a key image."""
    fields: dict[str, object] = {keyword: text for keyword in _TAGS if (text := header_text(volume, keyword))}
    numbers = [slicer.dicomDatabase.instanceValue(instance, _INSTANCE_NUMBER) for instance in instances_of(volume)]
    if len(numbers) == volume.GetImageData().GetDimensions()[2] and all(
        number.strip().isdecimal() for number in numbers
    ):
        fields["InstanceNumbers"] = list(map(int, numbers))
    return fields


def header_number(volume: Volume, name: str) -> float | None:
    return _first_number(header_text(volume, name))


def _first_number(text: str) -> float | None:
    try:
        number = float(text.split("\\")[0].strip("\0"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def b_value_of(volume: Volume) -> float | None:
    instances = instances_of(volume)
    return _b_value_in(slicer.dicomDatabase.fileForInstance(instances[0]), instances[0]) if instances else None


@lru_cache(maxsize=256)
def _b_value_in(file: str, instance: str) -> float | None:
    """From the file, since the database gives only the first byte of a private tag whose type is not stated."""
    import pydicom

    try:
        header = pydicom.dcmread(file, stop_before_pixels=True)
    except (OSError, pydicom.errors.InvalidDicomError):  # such as a linked file on a disk that is gone
        return None

    def number_of(tag: int | str) -> float | None:
        value = header[tag].value if tag in header else ""
        value = value[0] if isinstance(value, pydicom.multival.MultiValue) else value
        return _first_number(value.decode("latin-1") if isinstance(value, bytes) else str(value))

    return stated_b_value(number_of("DiffusionBValue"), lambda keyword: str(header.get(keyword, "")), number_of)


def series_of(volume: Volume, names: Sequence[str], study: Sequence[Volume]) -> Series:
    """`names` begin with the volume's own. If the user has named it after a sequence, that counts alone."""
    description, series = header_text(volume, "SeriesDescription"), Series(tuple(names[:1]))
    if volume.GetImageData():
        spacing, axes = np.array(volume.GetSpacing()), geometry.ijk_to_local(volume)
        depth = spacing[2] * volume.GetImageData().GetDimensions()[2]
        series = replace(series, plane=plane_of(axes[:3, 2].tolist()), slice_spacing=spacing[2], depth=depth)
    as_loaded = bool(description) and description in names[0]
    if not as_loaded and (sequences.recognise(names[0]) or sequences.passed_over_as(names[0])):
        return series
    uid = header_text(volume, "SeriesInstanceUID")
    return replace(
        series,
        names=tuple(filter(None, names[1:])) or series.names,
        number=int(header_number(volume, "SeriesNumber") or 0) or None,
        time=header_text(volume, "AcquisitionTime") or header_text(volume, "SeriesTime"),
        image_type=frozenset(header_text(volume, "ImageType").split("\\")) - {""},
        technique=frozenset(header_text(volume, "ScanningSequence").split("\\")),
        is_3d=header_text(volume, "MRAcquisitionType") == "3D",
        repetition_time=header_number(volume, "RepetitionTime"),
        echo_time=header_number(volume, "EchoTime"),
        is_one_echo=bool(uid) and sum(header_text(other, "SeriesInstanceUID") == uid for other in study) > 1,
        inversion_time=header_number(volume, "InversionTime"),
        flip_angle=header_number(volume, "FlipAngle"),
        b_value=b_value_of(volume),
        agent=has_agent(header_text(volume, "ContrastBolusAgent")),
        body_part=header_text(volume, "BodyPartExamined"),
    )
