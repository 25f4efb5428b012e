"""Writes a Result and its review as the folder that `export` reads.

Each scan is written where its own file has it, whatever transform it is under, so the export fits the original files.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from ...core.errors import InputError
from ...core.review import ReportNotes
from ...core.study_record import CANDIDATES_FILE, EXAMINED_FILE, FINDINGS_FILE, Finding, map_file, prior_file
from . import drawings, exams, geometry, nodes, review_files, volume_files, volume_series
from .result import Result
from .result_loading import KEPT_LABELS, prior_images


def save_result(result: Result, folder: Path) -> None:
    method = result.record.finding_method or ""
    layers = {file: result.node.GetNodeReference(role) for file, (role, _) in KEPT_LABELS.items()}
    layers |= {map_file(method): result.maps.get(method), EXAMINED_FILE: result.examined_by(method)}
    if not all(layers[file] for file in (map_file(method), EXAMINED_FILE, FINDINGS_FILE)):
        raise InputError("The export needs the fused map, its findings and every scan. Compute the maps again.")
    drawn = drawings.drawings_of(result, cached=False)
    drawings.require_segments(result)
    save_scans(result, folder)
    images = {file: slicer.util.arrayFromVolume(layer) for file, layer in layers.items() if layer}
    if result.record.candidates:
        every = slicer.util.arrayFromVolume(result.outlines)
        images[CANDIDATES_FILE] = np.where(every <= len(result.record.findings or []), 0, every)
    for file, voxels in images.items():
        save_image(result, voxels, folder / file)
    maps_to_local = geometry.ijk_to_local(layers[FINDINGS_FILE])
    for file, (role, sequence) in prior_images(result.record).items():
        if volume := result.node.GetNodeReference(nodes.as_key(role, sequence)):
            to_reference = result.maps_to_reference() @ np.linalg.inv(maps_to_local) @ geometry.ijk_to_local(volume)
            volume_files.write_voxels(slicer.util.arrayFromVolume(volume), to_reference, folder / file)
    review_files.write(result, folder, drawn)
    result.document("notes", ReportNotes).save(folder)


def save_image(result: Result, voxels: np.ndarray, file: Path) -> None:
    """On the maps' grid. In the template's space that grid is sheared against the patient, which NIfTI cannot say."""
    to_space = (
        np.linalg.inv(result.placements.template_to_maps)
        if not result.record.map_sequence
        else result.maps_to_reference()
    )
    volume_files.write_voxels(voxels, to_space, file)


def save_scans(result: Result, folder: Path) -> None:
    """With the record, which says how they are registered."""
    record, scans, placements = result.record, result.scans, result.placements
    if len(scans) < len(record.sequences):
        raise InputError("A scan of this result is no longer in the scene. Compute the maps again.")
    from_template = {
        name: geometry.ijk_to_local(scan) @ placements.maps_to_scan(name, scan) @ placements.template_to_maps
        for name, scan in scans.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, scan in scans.items():
        volume_files.write_under(scan, None, folder / f"{name}.nrrd")
        exams.write_sidecar(scan, folder / f"{name}.json")

    def on_reference(findings: list[Finding]) -> list[Finding]:
        peaks = [geometry.transform_points(from_template[record.reference], np.array(one.peak_mni)) for one in findings]
        return [replace(one, peak_ras=peak.round(1).tolist()) for one, peak in zip(findings, peaks, strict=True)]

    replace(
        record,
        id=result.exam.title,
        space="patient" if record.map_sequence else record.space,
        sequences={name: f"{name}.nrrd" for name in scans},
        transforms={name: geometry.swap_ras_lps(matrix).tolist() for name, matrix in from_template.items()},
        prior=record.prior
        and replace(record.prior, sequences={name: prior_file(name) for name in record.prior.sequences}),
        findings=on_reference(record.findings or []),
        candidates=on_reference(record.candidates),
    ).save(folder)


def dicom_files(result: Result) -> list[str]:
    """Those of the reference, or else of another sequence, in Slicer's DICOM database."""
    for name in sorted(result.scans, key=lambda name: name != result.record.reference):
        instances = dict.fromkeys(volume_series.instances_of(result.scans[name]))
        files = [slicer.dicomDatabase.fileForInstance(instance) for instance in instances]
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
