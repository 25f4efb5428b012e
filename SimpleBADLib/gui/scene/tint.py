"""Tints the part of the brain that the map shown did not examine."""

from functools import cache

import numpy as np
import slicer

from ...core.resources import TEMPLATE
from . import geometry, segments, volume_files
from .result import Result

_COLOUR = (0.15, 0.35, 1.0)
_OPACITY = 0.3
_DEPTH_MM = 4  # nearer to its surface, the template's brain may be the patient's fluid or bone
_METHOD = "SimpleBAD.Method"


def update(result: Result) -> None:
    """The tint is not saved with a scene, but made again from what was examined."""
    examined = result.examined_by(result.method)
    if not (examined and result.shaded):
        if result.tint:
            result.tint.SetDisplayVisibility(False)
        return
    tint = result.tint or segments.create(result, "tint", "Not examined", derived=True)
    if tint.GetAttribute(_METHOD) != examined.GetID():
        tint.SetAttribute(_METHOD, examined.GetID())
        tint.GetSegmentation().RemoveAllSegments()
        brain, to_template = _brain_voxels()
        to_maps = result.placements.template_to_maps @ to_template
        missed = brain[
            geometry.nearest_values(slicer.util.arrayFromVolume(examined), geometry.transform_points(to_maps, brain))
            == 0
        ]
        if len(missed):
            segments.add(tint, "tint", "Not examined", _COLOUR, examined, segments.Mask.of_indices(missed, to_maps))
        tint.GetDisplayNode().SetOpacity2DFill(_OPACITY)
        tint.GetDisplayNode().SetVisibility2DOutline(False)
    tint.SetDisplayVisibility(True)


@cache
def _brain_voxels() -> tuple[np.ndarray, np.ndarray]:
    """Their (i, j, k), and the matrix from those to template points."""
    distance = volume_files.read_detached(TEMPLATE / "brain_distance.nii.gz", slicer.vtkMRMLScalarVolumeNode())
    return np.argwhere(slicer.util.arrayFromVolume(distance) <= -_DEPTH_MM)[:, ::-1], geometry.ijk_to_local(distance)
