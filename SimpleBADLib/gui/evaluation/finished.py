"""A finished evaluation, and its studies in the scene."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import slicer

from ...core.errors import InputError
from ...core.evaluation_record import LESION_FILE, STUDIES_FOLDER, Audit, EvaluationRecord
from ...core.options import ReadOptions
from ...core.sequences import is_image_file
from ...core.study_record import StudyRecord
from ..scene import exams, nodes, segments, views, volume_files
from ..scene.nodes import Volume
from ..scene.result import Result, all_results
from ..scene.result_loading import load_result
from ..worker.arguments import as_flags, as_input
from ..worker.job import Job

_OPENED = "SimpleBAD.Evaluated"
_LESION_COLOUR = (0.1, 0.9, 0.4)


@dataclass(frozen=True)
class Evaluation:
    folder: Path
    record: EvaluationRecord
    audit: Audit

    @classmethod
    def load(cls, folder: Path) -> "Evaluation":
        return cls(folder, EvaluationRecord.load(folder), Audit.load(folder))

    def show(self, study: str, method: str | None = None) -> Result:
        """Loads a study's scans, maps and lesion into the views, in place of the study that was shown before."""
        folder = self.folder / STUDIES_FOLDER / study
        record = StudyRecord.load(folder)
        if not record.scales:
            raise InputError(f"{self.folder} was evaluated without a model, so it has no overlay to show.")
        file = folder / LESION_FILE
        lesion = volume_files.read_detached(file, slicer.vtkMRMLLabelMapVolumeNode()) if file.exists() else None
        if all(map(is_image_file, record.sequences.values())):
            scans = _open({name: Path(path) for name, path in record.sequences.items()}, study)
        else:
            scans = _open_converted(record.sequences, folder)
        result = load_result(folder, scans)
        if method in result.maps:
            result.set_display(method=method)
        if lesion and slicer.util.arrayFromVolume(lesion).any():
            segmentation = segments.create(result, "lesion", f"Lesion, {study}")
            segments.add(segmentation, "Lesion", "Lesion", _LESION_COLOUR, lesion, 1)
            segmentation.GetDisplayNode().SetVisibility2DFill(False)
        views.show(result)
        if result.lesion:
            views.jump_to(result.lesion.GetSegmentCenterRAS("Lesion"))
        return result


def _open(files: Mapping[str, Path], study: str) -> dict[str, Volume]:
    if gone := [file for file in files.values() if not file.is_file()]:
        raise InputError(f"{gone[0]} is no longer there.")
    _close_opened()
    scans = {}
    for name, file in files.items():
        scans[name] = volume_files.load_scan(file, f"{study} {name}")
        scans[name].SetAttribute(_OPENED, "1")
    return scans


def _open_converted(sources: Mapping[str, str], folder: Path) -> dict[str, Volume]:
    """The worker reads DICOM and parts of 4D files, so that the scans are those that the maps were made from."""

    def collect(scratch: Path) -> dict[str, Volume]:
        scans = _open({name: scratch / "scans" / f"{name}.nrrd" for name in sources}, folder.name)
        for name, scan in scans.items():
            exams.note_source(scan, (folder / name).as_posix())  # they count as one study, named after its folder
            nodes.remove(scan.GetStorageNode())  # its file is about to go
        return scans

    return Job(
        lambda scratch: ["convert", *as_input(sources, scratch), *as_flags(ReadOptions, scratch / "scans")], collect
    ).wait()


def _close_opened() -> None:
    opened = [scan for scan in nodes.scans() if scan.GetAttribute(_OPENED)]
    for result in all_results():
        if any(scan in opened for scan in result.scans.values()):
            result.remove()
    for scan in opened:
        nodes.remove(scan)
