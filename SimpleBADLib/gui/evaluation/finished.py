"""A finished evaluation, and its studies in the scene."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import slicer

from ...core.errors import InputError
from ...core.evaluation_record import LESION_FILE, STUDIES_FOLDER, Audit, EvaluationRecord
from ...core.study_record import StudyRecord
from ..scene import geometry, segments, views, volume_files
from ..scene.result import Result
from ..worker.stored_results import StoredResult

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
        if not StudyRecord.load(folder).scales:
            raise InputError(f"{self.folder} was evaluated without a model, so it has no overlay to show.")
        file = folder / LESION_FILE
        lesion = volume_files.read_detached(file, slicer.vtkMRMLLabelMapVolumeNode()) if file.exists() else None
        result = StoredResult(folder).open()
        result.set_display(method=method if method and method in result.maps else result.method, visible=True)
        if lesion:
            to_maps = np.linalg.inv(result.maps_to_reference()) @ geometry.ijk_to_local(lesion)
            if mask := segments.Mask.of_voxels(slicer.util.arrayFromVolume(lesion), to_maps):
                segmentation = segments.create(result, "lesion", f"Lesion, {study}")
                segments.add(segmentation, "Lesion", "Lesion", _LESION_COLOUR, result.layers[0], mask)
                segmentation.GetDisplayNode().SetVisibility2DFill(False)
        views.show(result)
        if result.lesion:
            views.jump_to(result.lesion.GetSegmentCenterRAS("Lesion"))
        return result
