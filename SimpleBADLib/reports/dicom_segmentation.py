"""Findings as a DICOM Segmentation object, whose frames are those of the source series."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from ..core.errors import InputError
from ..core.finding_text import colour_of, deviations_of, title_of
from ..core.study_record import Finding
from ..core.version import VERSION
from ..findings.outlines import Outline, label_image
from ..io.dicom.headers import Slice, group_of
from ..io.dicom.series import Stack
from ..io.grids import Grid, affine, apply

warnings.filterwarnings("ignore", message="The string .* person name")  # highdicom's, which quotes the patient's name

_CATEGORY = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_TYPE = Code("52988006", "SCT", "Lesion")
_FAMILY = Code("123105", "DCM", "Histogram Analysis")
_SERIES_NUMBER = 9000
_LONGEST_LABEL = 64
_OFF_GRID = 0.25  # voxels
_SHARED_GROUPS = ("PlaneOrientationSequence", "PixelMeasuresSequence")

# highdicom copies these. They may be empty, and anonymisers remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def write_dicom_segmentation(
    path: Path, stack: Stack, outlines: Mapping[int, Outline], findings: Sequence[Finding]
) -> None:
    """`outlines` are by finding, in the series' space. DICOM numbers segments from 1, so labels carry the numbers."""
    slices = list({part.position: part for part in reversed(stack.slices)}.values())[::-1]
    grid, planes = _grid_of(slices, stack.folder)
    segments = dict(enumerate(findings, 1))
    labels = label_image({index: outlines[finding.number] for index, finding in segments.items()}, grid)
    try:
        sources = _sources(slices, grid)
        whole = [part.frame or 0 for part in slices] == list(range(sources[0].get("NumberOfFrames") or 1))
        positions = [highdicom.PlanePositionSequence("PATIENT", part.position) for part in slices]
        segmentation = highdicom.seg.Segmentation(
            source_images=sources,
            pixel_array=labels[planes],
            plane_positions=None if whole or slices[0].frame is None else positions,
            segmentation_type="BINARY",
            segment_descriptions=[_described(index, finding) for index, finding in segments.items()],
            series_instance_uid=highdicom.UID(),
            series_number=_SERIES_NUMBER,
            series_description="SimpleBAD findings (research)",
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            content_label="FINDINGS",
            manufacturer="SimpleBAD",
            manufacturer_model_name="SimpleBAD",
            software_versions=VERSION,
            device_serial_number="0",
        )
    except (AttributeError, ValueError) as error:
        raise InputError(f"No DICOM SEG can refer to the series in {stack.folder}: {error}") from error
    segmentation.save_as(path)


def _grid_of(slices: list[Slice], folder: Path) -> tuple[Grid, np.ndarray]:
    """The grid of slices in any order, and the plane that each is of it."""
    first, positions = slices[0], np.array([part.position for part in slices])
    axes = np.reshape(first.axes, (2, 3))
    order = (positions @ np.cross(*axes)).argsort()
    span = positions[order[-1]] - positions[order[0]]
    steps = round(np.linalg.norm(span) / np.median(np.linalg.norm(np.diff(positions[order], axis=0), axis=1)))
    linear = np.column_stack([*(axes * np.array(first.spacing)[:, None]), span / steps])
    grid = Grid((*first.size, steps + 1), affine(linear, positions[order[0]]))
    indices = apply(grid.to_index, positions)
    planes = indices[:, 2].round().astype(int)
    if np.abs(indices - planes[:, None] * (0, 0, 1)).max() > _OFF_GRID:
        raise InputError(f"No DICOM SEG can refer to the series in {folder}: its slices are unevenly spaced.")
    return grid, planes


def _sources(slices: list[Slice], grid: Grid) -> list[Dataset]:
    """The headers, with one orientation and spacing for all frames, as highdicom requires."""
    first = slices[0]
    files = [part.file for part in slices] if first.frame is None else [first.file]
    sources: list[Dataset] = [pydicom.dcmread(file, stop_before_pixels=True, force=True) for file in files]
    gap = format_number_as_ds(abs(float(grid.to_world[:3, 2] @ np.cross(first.axes[:3], first.axes[3:]))))
    for source in sources:
        for keyword in _MAY_BE_EMPTY:
            source.setdefault(keyword, "")
        if first.frame is None:
            source.ImageOrientationPatient, source.SpacingBetweenSlices = sources[0].ImageOrientationPatient, gap
            continue
        groups = {name: group_of(source, first.frame, name) for name in _SHARED_GROUPS}
        groups["PixelMeasuresSequence"].SpacingBetweenSlices = gap
        source.SharedFunctionalGroupsSequence = source.get("SharedFunctionalGroupsSequence") or [Dataset()]
        source.SharedFunctionalGroupsSequence[0].update({name: [group] for name, group in groups.items()})
    return sources


def _described(index: int, finding: Finding) -> highdicom.seg.SegmentDescription:
    added = math.isnan(finding.strength)
    description = highdicom.seg.SegmentDescription(
        segment_number=index,
        segment_label=title_of(finding)[:_LONGEST_LABEL],
        segmented_property_category=_CATEGORY,
        segmented_property_type=_TYPE,
        algorithm_type="MANUAL" if added else "SEMIAUTOMATIC",
        algorithm_identification=None
        if added
        else highdicom.AlgorithmIdentificationSequence("SimpleBAD fused", _FAMILY, VERSION),
    )
    description.SegmentDescription = deviations_of(finding).replace("−", "-").encode("ascii", "replace").decode()
    colour = highdicom.color.CIELabColor.from_rgb(*(round(255 * part) for part in colour_of(finding.number)))
    description.RecommendedDisplayCIELabValue = list(colour.value)
    return description
