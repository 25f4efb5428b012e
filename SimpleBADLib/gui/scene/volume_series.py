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

_TAGS = {
    "description": "0008,103e",
    "image type": "0008,0008",
    "series time": "0008,0031",
    "time": "0008,0032",
    "agent": "0018,0010",
    "technique": "0018,0020",
    "dimensions": "0018,0023",
    "repetition": "0018,0080",
    "echo": "0018,0081",
    "inversion": "0018,0082",
    "flip": "0018,1314",
    "b": "0018,9087",
    "Siemens b": "0019,100c",
    "series": "0020,000e",
    "number": "0020,0011",
}


def header_text(volume: Volume, name: str) -> str:
    """From Slicer's DICOM database, and empty for other volumes."""
    instances = (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    return slicer.dicomDatabase.instanceValue(instances[0], _TAGS[name]) if instances else ""


def header_number(volume: Volume, name: str) -> float | None:
    try:
        number = float(header_text(volume, name).split("\\")[0])
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def b_value_of(volume: Volume) -> float | None:
    stated = (header_number(volume, "b"), header_number(volume, "Siemens b"))
    return next((sequences.shell_of(b_value) for b_value in stated if b_value is not None), None)


def series_of(volume: Volume, names: Sequence[str], study: Sequence[Volume]) -> Series:
    """`names` begin with the volume's own. If the user has named it after a sequence, that counts alone."""
    description, series = header_text(volume, "description"), Series(tuple(names[:1]))
    if volume.GetImageData():
        spacing, axes = np.array(volume.GetSpacing()), geometry.ijk_to_local(volume)
        depth = spacing[2] * volume.GetImageData().GetDimensions()[2]
        series = replace(series, plane=plane_of(axes[:3, 2].tolist()), slice_spacing=spacing[2], depth=depth)
    as_loaded = bool(description) and description in names[0]
    if not as_loaded and (sequences.recognise(names[0]) or sequences.passed_over_as(names[0])):
        return series
    uid = header_text(volume, "series")
    return replace(
        series,
        names=tuple(filter(None, names[1:])) or series.names,
        number=int(header_number(volume, "number") or 0) or None,
        time=header_text(volume, "time") or header_text(volume, "series time"),
        image_type=frozenset(header_text(volume, "image type").split("\\")) - {""},
        technique=frozenset(header_text(volume, "technique").split("\\")),
        is_3d=header_text(volume, "dimensions") == "3D",
        repetition_time=header_number(volume, "repetition"),
        echo_time=header_number(volume, "echo"),
        is_one_echo=bool(uid) and sum(header_text(other, "series") == uid for other in study) > 1,
        inversion_time=header_number(volume, "inversion"),
        flip_angle=header_number(volume, "flip"),
        b_value=b_value_of(volume),
        agent=has_agent(header_text(volume, "agent")),
    )
