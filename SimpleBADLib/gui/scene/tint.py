"""Tints the part of the brain that the map shown did not examine."""

import slicer

from . import geometry, segments, template_outline
from .result import Result

_COLOUR = (0.15, 0.35, 1.0)
_OPACITY = 0.3
# Nearer to its surface, the template's brain may be the patient's fluid or bone, or the air around a stripped brain.
_DEPTH_MM, _STRIPPED_DEPTH_MM = 4, 8
_FEWEST_VOXELS = 125  # 1 ml. Fewer are specks, where the template's brain reaches beyond the patient's.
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
        brain, to_template = template_outline.brain_voxels(_STRIPPED_DEPTH_MM if result.record.stripped else _DEPTH_MM)
        to_maps = result.placements.template_to_maps @ to_template
        missed = brain[
            geometry.nearest_values(slicer.util.arrayFromVolume(examined), geometry.transform_points(to_maps, brain))
            == 0
        ]
        if len(missed) >= _FEWEST_VOXELS:
            segments.add(tint, "tint", "Not examined", _COLOUR, examined, segments.Mask.of_indices(missed, to_maps))
        tint.GetDisplayNode().SetOpacity2DFill(_OPACITY)
        tint.GetDisplayNode().SetVisibility2DOutline(False)
    tint.SetDisplayVisibility(True)
