"""Opens what `detect` or `evaluate` wrote for a study, with its scans and its review."""

import hashlib
import itertools
from pathlib import Path

import numpy as np
import slicer

from ...core.errors import InputError
from ...core.evaluation_record import STUDIES_FOLDER
from ...core.options import ReadOptions
from ...core.review import Review, review_in
from ...core.sequences import is_image_file
from ...core.study_record import STUDY_FILE, StudyRecord
from ..scene import drawings, exams, geometry, nodes, review_files, volume_files
from ..scene.findings import Findings
from ..scene.nodes import Volume
from ..scene.result import Result, all_results
from ..scene.result_loading import load_result, volumes_to_read
from . import dependencies
from .arguments import as_flags, as_input
from .job import Job

_OPENED = "SimpleBAD.Evaluated"  # marks the scans that came with a result, and go with it
_UNMOVED_MM = 0.5


def results_in(folder: Path) -> list[Path]:
    """The folder of one study's result, or those of a cohort's, in the order of their names."""
    if (folder / STUDY_FILE).is_file():
        return [folder]
    found = [file.parent for parent in (folder, folder / STUDIES_FOLDER) for file in parent.glob(f"[!.]*/{STUDY_FILE}")]
    if not found:
        raise InputError(f"{folder} holds no result. Choose a folder that detect wrote, for a study or a cohort.")
    return sorted(found, key=lambda study: study.name.casefold())


def is_of_dicom(result: Result) -> bool:
    """Whether it was opened from a folder whose record names DICOM series."""
    folder = review_files.linked_folder(result)
    sources = StudyRecord.load(folder).sequences if folder and (folder / STUDY_FILE).is_file() else {}
    return any(not is_image_file(Path(source).name.partition("#")[0]) for source in sources.values())


class StoredResult:
    """Its files can be read ahead, one at a time, while the reader is still at another study."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.record = folder, StudyRecord.load(folder)
        if not self.record.scales:
            raise InputError(f"{folder} holds no maps to show.")
        self._sources = {name: folder / source for name, source in self.record.sequences.items()}
        self._unread = volumes_to_read(folder, self.record)
        self._unread_scans = [name for name, source in self._sources.items() if is_image_file(source.name)]
        self._volumes: dict[str, Volume] = {}
        self._scans: dict[str, Volume] = {}
        self._conversion: Job[None] | None = None

    @property
    def needs_worker(self) -> bool:
        return not all(is_image_file(source.name) for source in self._sources.values())

    def read_ahead(self) -> bool:
        """Reads one more file, or at last has the worker convert the rest. False once nothing is left to start."""
        if self._unread:
            name, kind = next(iter(self._unread.items()))
            self._volumes[name] = volume_files.read_detached(self.folder / name, kind())
            del self._unread[name]
        elif self._unread_scans:
            self._read_scan(name := self._unread_scans[0], self._sources[name])
            self._unread_scans.remove(name)
        else:
            self._conversion = self._conversion or (None if dependencies.missing() else self._convert())
            return False
        return True

    def open(self) -> Result:
        """In place of the one opened before. From then on, its review is saved into its folder."""
        while self.read_ahead():
            pass
        if self._conversion:
            self._conversion.wait_until_finished()
        if again := self._convert():  # if that was cancelled or has failed, now with the cause
            again.wait()
        review = review_in(self.folder)
        masks = review_files.read_outlines(self.folder, np.eye(4))
        close_opened()
        for name in self._sources:
            scan = self._scans[name]
            scan.SetName(f"{self.folder.name} {name}")
            scan.SetAttribute(_OPENED, "1")
            slicer.mrmlScene.AddNode(scan).CreateDefaultDisplayNodes()
            exams.note_source(scan, self._sources[name].as_posix(), study=self.folder)
        result = load_result(self.folder, self._scans, self._volumes)
        if result.outlines:
            result.keep_document("review", review)
            to_maps = np.linalg.inv(result.maps_to_reference())
            Findings(result).take_outlines({number: mask.moved(to_maps) for number, mask in masks.items()}, review)
            review_files.link(result, self.folder)
        return result

    def _read_scan(self, name: str, file: Path) -> None:
        """Keeps it only if it has the voxels that were examined."""
        if not file.is_file():
            raise InputError(f"{file}, the {name} of this result, is no longer there.")
        scan = volume_files.read_detached(file, slicer.vtkMRMLScalarVolumeNode())
        voxels, to_lps = _in_lps_order(scan)
        if self.record.fingerprints.get(name) not in (None, _fingerprint(voxels)):
            return
        if layout := self.record.layouts.get(name):
            then = np.array(self.record.transforms[name]) @ np.linalg.inv(layout.to_voxels)
            corners = np.array(list(itertools.product(*((0, size) for size in voxels.shape[::-1]))))
            if (
                geometry.farthest(*(geometry.transform_points(matrix, corners) for matrix in (then, to_lps)))
                > _UNMOVED_MM
            ):
                raise InputError(
                    f"The header of {self._sources[name]} has moved since it was examined. Run detect again."
                )
        self._scans[name] = scan

    def _convert(self) -> Job[None] | None:
        """The worker reads DICOM, parts of 4D files and odd padding, just as it did for the maps."""
        sources = {name: source for name, source in self._sources.items() if name not in self._scans}

        def collect(scratch: Path) -> None:
            for name, source in sources.items():
                self._read_scan(name, scratch / "scans" / f"{name}.nrrd")
                if name not in self._scans:
                    raise InputError(
                        f"{source} is no longer the {name} that was examined, and may be another patient's."
                    )

        def arguments(scratch: Path) -> list[str]:
            return ["convert", *as_input(sources, scratch), *as_flags(ReadOptions, scratch / "scans")]

        return Job(arguments, collect) if sources else None


def close_opened() -> None:
    """Leaves a study whose review is only in the scene."""
    opened = [scan for scan in nodes.scans() if scan.GetAttribute(_OPENED)]
    for result in all_results():
        if scans := [scan for scan in result.scans.values() if scan in opened]:
            if review_files.is_current(result) or (result.review == Review() and not drawings.drawings_of(result)):
                segmentation = result.segmentation
                result.remove()
                nodes.remove(segmentation)
            else:
                opened = [scan for scan in opened if scan not in scans]
    for scan in opened:
        nodes.remove(scan)


def _in_lps_order(scan: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Its voxels with their axes nearest to left, posterior and superior, as the engine has them, and their matrix."""
    to_lps, voxels = np.diag([-1, -1, 1, 1]) @ geometry.ijk_to_local(scan), slicer.util.arrayFromVolume(scan)
    axes = to_lps[:3, :3] / scan.GetSpacing()
    order = max(itertools.permutations(range(3)), key=lambda columns: np.abs(axes[range(3), columns]).sum())
    voxels, to_lps = voxels.transpose([2 - axis for axis in order[::-1]]), to_lps[:, [*order, 3]]
    for axis in np.flatnonzero(to_lps.diagonal()[:3] < 0).tolist():
        to_lps[:, 3] += to_lps[:, axis] * (voxels.shape[2 - axis] - 1)
        to_lps[:, axis] *= -1
        voxels = np.flip(voxels, 2 - axis)
    return voxels, to_lps


def _fingerprint(voxels: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(voxels, np.float32).data).hexdigest()[:24]
