"""The DICOM series that an export's SEG refers to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.study_record import StudyRecord
from ..io.dicom.series import Stack, sources_of, stacks_at
from ..io.scans import Scan, read_scan
from .examined_scans import ExaminedScans

_SAME_IMAGE = 0.999  # the correlation of two conversions of one series


@dataclass(frozen=True, eq=False)
class SourceSeries:
    stack: Stack
    from_reference: np.ndarray  # 4x4, from the reference's points as they were examined


def source_series(place: Path | None, record: StudyRecord, examined: ExaminedScans) -> SourceSeries | None:
    """The series in `place` that is one of the scans. Without a place, the first scan that is DICOM, if any is.

    It is known by its voxels, so that no SEG is filed under another patient, or under a series that has moved.
    """
    names = sorted(examined.scans, key=lambda name: name != record.reference)
    to_template = np.linalg.inv(record.transforms[record.reference])
    if place is None:
        for name in names:
            if stacks := stacks_at(examined.scans[name].path):
                return SourceSeries(stacks[0], examined.motion_of(name) @ record.transforms[name] @ to_template)
        return None
    if not (stacks := stacks_at(place)):
        raise InputError(f"{place} holds no DICOM images.")
    for name in names:
        scan = examined.scans[name]
        for stack, source in zip(stacks, sources_of(stacks), strict=True):
            columns, rows = stack.slices[0].size
            if columns * rows * len({part.position for part in stack.slices}) != scan.values.size:
                continue
            if _same_image(series := read_scan(source), scan):
                return SourceSeries(
                    stack, series.grid.to_world @ scan.grid.to_index @ record.transforms[name] @ to_template
                )
    raise InputError(f"{place} holds none of the series that were examined ({', '.join(names)}): the voxels differ.")


def _same_image(one: Scan, other: Scan) -> bool:
    if one.values.shape != other.values.shape:
        return False
    return bool(np.corrcoef(one.values.ravel()[::7], other.values.ravel()[::7])[0, 1] > _SAME_IMAGE)
