"""Writes a Result and its review as the folder that `export` reads.

Each scan is written where its own file has it, whatever transform it is under, so the export fits the original files.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from ...core.errors import InputError
from ...core.review import OUTLINES_FOLDER, ReportNotes
from ...core.study_record import EXAMINED_FILE, FINDINGS_FILE, map_file
from . import geometry, volume_files
from .findings import Findings
from .result import Result


def save_result(result: Result, folder: Path) -> None:
    record, findings, scans = result.record, Findings(result), result.scans
    method = result.record.finding_method or ""
    layers = {map_file(method): result.maps.get(method), EXAMINED_FILE: result.examined_by(method)}
    layers[FINDINGS_FILE] = findings.labels
    if not all(layers.values()) or len(scans) < len(record.sequences):
        raise InputError("The export needs the fused map, its findings and every scan. Compute the maps again.")
    placements = result.placements
    from_maps = {
        name: geometry.ijk_to_local(scan) @ placements.maps_to_scan(name, scan) for name, scan in scans.items()
    }
    from_template = {name: matrix @ placements.template_to_maps for name, matrix in from_maps.items()}
    drawn, to_reference = findings.drawn(), from_maps[record.reference]

    (folder / OUTLINES_FOLDER).mkdir(parents=True)
    for name, scan in scans.items():
        volume_files.write_under(scan, None, folder / f"{name}.nrrd")
    for name, layer in layers.items():
        volume_files.write_voxels(slicer.util.arrayFromVolume(layer), to_reference, folder / name)
    for number, mask in drawn.items():
        file = folder / OUTLINES_FOLDER / f"{number}.nrrd"
        volume_files.write_voxels(mask.voxels.astype(np.uint8), to_reference @ mask.to_labels, file)

    peaks = [
        geometry.transform_points(from_template[record.reference], np.array(each.peak_mni)) for each in findings.all
    ]
    replace(
        record,
        id=result.exam.title,
        sequences={name: f"{name}.nrrd" for name in scans},
        transforms={name: geometry.swap_ras_lps(matrix).tolist() for name, matrix in from_template.items()},
        findings=[replace(old, peak_ras=peak.round(1).tolist()) for old, peak in zip(findings.all, peaks, strict=True)],
    ).save(folder)
    review = findings.review
    replace(review, accepted=sorted({*review.accepted, *drawn})).save(folder)
    result.document("notes", ReportNotes).save(folder)


def dicom_files(result: Result) -> list[str]:
    """Those of the reference, or else of another sequence, in Slicer's DICOM database."""
    for name in sorted(result.scans, key=lambda name: name != result.record.reference):
        instances = (result.scans[name].GetAttribute("DICOM.instanceUIDs") or "").split()
        files = [slicer.dicomDatabase.fileForInstance(instance) for instance in dict.fromkeys(instances)]
        if files and all(files):
            return files
    return []


def copy_dicom(result: Result, folder: Path) -> Path | None:
    """The database may keep a series in several folders, and among other patients."""
    files = dicom_files(result)
    folder.mkdir()
    for index, file in enumerate(files):
        try:
            shutil.copyfile(file, folder / f"{index}.dcm")
        except OSError as error:
            raise InputError(f"{file}, of Slicer's DICOM database, cannot be copied: {error.strerror}.") from error
    return folder if files else None
