"""Findings as a DICOM Segmentation object, whose frames are those of the source series."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import highdicom
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from ..core.errors import InputError
from ..core.finding_text import colour_of, deviations_of, size_of
from ..core.study_record import Finding
from ..core.version import VERSION
from ..findings.outlines import Outline, label_image
from ..io.dicom.headers import Slice, group_of
from ..io.dicom.series import Stack
from ..io.grids import Grid, affine, apply
from .dicom_objects import EQUIPMENT, read_source, save_object
from .remarks import Remarks

_CATEGORY = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_TYPE = Code("52988006", "SCT", "Lesion")
_FAMILY = Code("123105", "DCM", "Histogram Analysis")
_SERIES_NUMBER = 9000
_LONGEST_LABEL, _LONGEST_DESCRIPTION = 64, 1024  # bytes
_OFF_GRID = 0.25  # voxels
_SHARED_GROUPS = ("PlaneOrientationSequence", "PixelMeasuresSequence")


def write_dicom_segmentation(
    path: Path, stack: Stack, outlines: Mapping[int, Outline], findings: Sequence[Finding], remarks: Remarks
) -> None:
    """`outlines` are by finding, in the series' space. DICOM numbers segments from 1, so labels carry the numbers."""
    slices = list({part.position: part for part in reversed(stack.slices)}.values())[::-1]
    grid, planes = _grid_of(slices, stack.folder)
    segments = dict(enumerate(findings, 1))
    labels = label_image({index: outlines[finding.number] for index, finding in segments.items()}, grid)
    if beyond := [str(finding.number) for index, finding in segments.items() if index not in labels]:
        raise InputError(
            f"Finding {', '.join(beyond)} lies beyond the series in {stack.folder}. Name another one with --dicom."
        )
    try:
        sources = _sources(slices, grid)
        whole = [part.frame or 0 for part in slices] == list(range(sources[0].get("NumberOfFrames") or 1))
        positions = [highdicom.PlanePositionSequence("PATIENT", part.position) for part in slices]
        segmentation = highdicom.seg.Segmentation(
            source_images=sources,
            pixel_array=labels[planes],
            plane_positions=None if whole or slices[0].frame is None else positions,
            segmentation_type="BINARY",
            segment_descriptions=[_described(index, finding, remarks) for index, finding in segments.items()],
            series_instance_uid=highdicom.UID(),
            series_number=_SERIES_NUMBER,
            series_description="SimpleBAD findings (research)",
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            content_label="FINDINGS",
            **EQUIPMENT,
        )
    except (AttributeError, ValueError) as error:
        raise InputError(f"No DICOM SEG can refer to the series in {stack.folder}: {error}") from error
    save_object(path, segmentation)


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
    sources = list(map(read_source, files))
    frame_of_reference = sources[0].get("FrameOfReferenceUID") or highdicom.UID()  # some anonymisers remove it
    gap = format_number_as_ds(abs(float(grid.to_world[:3, 2] @ np.cross(first.axes[:3], first.axes[3:]))))
    for source in sources:
        source.FrameOfReferenceUID = frame_of_reference
        if first.frame is None:
            source.ImageOrientationPatient, source.SpacingBetweenSlices = sources[0].ImageOrientationPatient, gap
            source.SliceThickness = source.get("SliceThickness") or gap
            continue
        groups = {name: group_of(source, first.frame, name) for name in _SHARED_GROUPS}
        groups["PixelMeasuresSequence"].SpacingBetweenSlices = gap
        source.SharedFunctionalGroupsSequence = source.get("SharedFunctionalGroupsSequence") or [Dataset()]
        source.SharedFunctionalGroupsSequence[0].update({name: [group] for name, group in groups.items()})
    return sources


def _described(index: int, finding: Finding, remarks: Remarks) -> highdicom.seg.SegmentDescription:
    added = math.isnan(finding.strength)
    description = highdicom.seg.SegmentDescription(
        segment_number=index,
        segment_label=_fitted(remarks.title_of(finding), _LONGEST_LABEL),
        segmented_property_category=_CATEGORY,
        segmented_property_type=_TYPE,
        algorithm_type="MANUAL" if added else "SEMIAUTOMATIC",
        algorithm_identification=None
        if added
        else highdicom.AlgorithmIdentificationSequence("SimpleBAD fused", _FAMILY, VERSION),
    )
    facts = [finding.change, finding.location, size_of(finding), finding.pattern, deviations_of(finding)]
    facts.append(remarks.on(finding.number))
    description.SegmentDescription = _fitted("; ".join(filter(None, facts)).replace("−", "-"), _LONGEST_DESCRIPTION)
    colour = highdicom.color.CIELabColor.from_rgb(*(round(255 * part) for part in colour_of(finding.number)))
    description.RecommendedDisplayCIELabValue = list(colour.value)
    return description


def _fitted(text: str, length: int) -> str:
    """On one line, without the backslash that parts DICOM's values, and cut between characters."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text).replace("\\", "/")
    return printable.encode()[:length].decode(errors="ignore")
