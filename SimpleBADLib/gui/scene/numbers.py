"""Writes each finding's number beside its outline, on every slice that cuts it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import slicer
import vtk

from . import geometry, nodes
from .nodes import Node, Volume

Colour = tuple[float, float, float]

_FONT_SIZE = 14
_GAP_PIXELS = 3


@dataclass(frozen=True, eq=False)
class _Labels:
    indices: np.ndarray  # (n, 3) of voxels in the layer
    numbers: np.ndarray  # (n,) the finding of each
    colours: Mapping[int, Colour]


_labels: dict[str, _Labels] = {}  # by the id of a layer of outlines
_actors: dict[str, list[vtk.vtkTextActor]] = {}  # by the id of a view


def set_for(layer: Volume, indices: Mapping[int, np.ndarray], colours: Mapping[int, Colour]) -> None:
    """`indices` are voxels (i, j, k) of each finding that is to be numbered wherever `layer` is shown."""
    numbers = np.repeat(np.array(list(indices), int), [len(voxels) for voxels in indices.values()])
    _labels[layer.GetID()] = _Labels(np.concatenate([np.empty((0, 3)), *indices.values()]), numbers, colours)
    update_all()


def update_all() -> None:
    for key in [key for key in _labels if not slicer.mrmlScene.GetNodeByID(key)]:
        del _labels[key]
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        update(view)


def update(view: Node) -> None:
    if not (renderer := renderer_of(view)):
        return
    logic = slicer.app.applicationLogic().GetSliceLogic(view)
    layer = logic.GetNthLayerVolumeNode(slicer.vtkMRMLSliceCompositeNode.LayerLabel)
    labels = _labels.get(layer.GetID()) if nodes.role_of(layer) else None
    positions = _positions(view, layer, labels) if labels else {}
    actors = _actors.setdefault(view.GetID(), [])
    actors += [_new_actor() for _ in range(len(positions) - len(actors))]
    for actor in actors[len(positions) :]:
        actor.SetVisibility(False)
    for actor, (number, position) in zip(actors, positions.items(), strict=False):
        assert labels is not None
        actor.SetInput(str(number))
        actor.SetPosition(*position)
        actor.GetTextProperty().SetColor(labels.colours[number])
        actor.SetVisibility(True)
        renderer.AddViewProp(actor)  # or nothing, if it is there


def renderer_of(view: Node) -> vtk.vtkRenderer | None:
    """None for a view that has no widget."""
    logic = slicer.app.applicationLogic()
    if not logic.GetSliceLogic(view):
        return None
    manager = logic.GetViewDisplayableManagerByClassName(view, "vtkMRMLCrosshairDisplayableManager")
    return manager and manager.GetRenderer()


def _positions(view: Node, layer: Volume, labels: _Labels) -> dict[int, np.ndarray]:
    """In pixels, just outside the upper right of each finding's cross-section."""
    if (to_world := geometry.ijk_to_world(layer)) is None:
        return {}
    to_view = np.linalg.inv(slicer.util.arrayFromVTKMatrix(view.GetXYToRAS())) @ to_world
    half_voxel = np.abs(to_view[:3, :3]).sum(1) / 2
    cut = np.abs(labels.indices @ to_view[2, :3] + to_view[2, 3]) <= half_voxel[2]
    pixels, numbers = geometry.transform_points(to_view, labels.indices[cut])[:, :2], labels.numbers[cut]
    sections = {int(number): pixels[numbers == number] for number in np.unique(numbers)}
    return {
        number: (section[section.sum(1).argmax()] + half_voxel[:2] + _GAP_PIXELS).round()
        for number, section in sections.items()
    }


def _new_actor() -> vtk.vtkTextActor:
    actor = vtk.vtkTextActor()
    actor.GetTextProperty().SetFontSize(_FONT_SIZE)
    actor.GetTextProperty().SetBold(True)
    actor.GetTextProperty().SetBackgroundColor(0, 0, 0)
    actor.GetTextProperty().SetBackgroundOpacity(0.45)
    return actor
