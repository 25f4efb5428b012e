"""A loaded volume as the recognition of sequences sees it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import slicer

from ...core import sequences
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
    "PatientBirthDate": "0010,0030",
    "PatientAge": "0010,1010",
    "ContrastBolusAgent": "0018,0010",
    "ScanningSequence": "0018,0020",
    "MRAcquisitionType": "0018,0023",
    "RepetitionTime": "0018,0080",
    "EchoTime": "0018,0081",
    "InversionTime": "0018,0082",
    "MagneticFieldStrength": "0018,0087",
    "FlipAngle": "0018,1314",
    "DiffusionBValue": "0018,9087",
    "SiemensBValue": "0019,100c",
    "SeriesInstanceUID": "0020,000e",
    "SeriesNumber": "0020,0011",
}


def header_text(volume: Volume, name: str) -> str:
    """From Slicer's DICOM database, and empty for other volumes."""
    instances = (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    return slicer.dicomDatabase.instanceValue(instances[0], _TAGS[name]) if instances else ""


def header_fields(volume: Volume) -> dict[str, str]:
    return {keyword: text for keyword in _TAGS if (text := header_text(volume, keyword))}


def header_number(volume: Volume, name: str) -> float | None:
    try:
        number = float(header_text(volume, name).split("\\")[0])
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def b_value_of(volume: Volume) -> float | None:
    stated = (header_number(volume, "DiffusionBValue"), header_number(volume, "SiemensBValue"))
    return next((sequences.shell_of(b_value) for b_value in stated if b_value is not None), None)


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
    )
