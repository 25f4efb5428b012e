"""The template's brain as an outline over a scan: to check a registration, or to start one by hand."""

from functools import cache
from pathlib import Path

import numpy as np
import slicer
import vtk

from ...core.errors import InputError
from ...core.resources import TEMPLATE
from . import geometry, nodes, volume_files
from .nodes import Node, Volume

START_ROLE = "start"
_START_OUTLINE_ROLE = "start outline"


@cache
def _brain_surface() -> tuple[vtk.vtkPolyData, np.ndarray]:
    """The surface in voxel indices, and the matrix from those to template points."""
    mask = volume_files.read_detached(TEMPLATE / "brain_mask.nii.gz", slicer.vtkMRMLScalarVolumeNode())
    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputData(mask.GetImageData())
    contour.SetValue(0, mask.GetImageData().GetScalarRange()[1] / 2)
    contour.ComputeScalarsOff()
    contour.Update()
    return contour.GetOutput(), geometry.ijk_to_local(mask)


@cache
def brain_voxels(depth_mm: int) -> tuple[np.ndarray, np.ndarray]:
    """The (i, j, k) of what lies so deep in the template's brain, and the matrix from those to template points."""
    distance = volume_files.read_detached(TEMPLATE / "brain_distance.nii.gz", slicer.vtkMRMLScalarVolumeNode())
    return np.argwhere(slicer.util.arrayFromVolume(distance) <= -depth_mm)[:, ::-1], geometry.ijk_to_local(distance)


def create_outline(
    from_template: np.ndarray, role: str, name: str, colour: tuple[float, ...], visible: bool = True
) -> Node:
    surface, to_template = _brain_surface()
    transform = vtk.vtkTransform()
    transform.SetMatrix(geometry.vtk_matrix(from_template @ to_template))
    placed = vtk.vtkTransformPolyDataFilter()
    placed.SetInputData(surface)
    placed.SetTransform(transform)
    placed.Update()
    model = slicer.vtkMRMLModelNode()
    model.SetAndObservePolyData(placed.GetOutput())
    nodes.add(model, role, name).CreateDefaultDisplayNodes()
    display = model.GetDisplayNode()
    display.SetVisibility(visible)
    display.SetColor(*colour)
    display.SetVisibility3D(False)
    display.SetVisibility2D(True)
    display.SetSliceIntersectionThickness(2)
    return model


def create_start(scan: Volume) -> Node:
    """A transform with handles that carries the outline, at first in the middle of `scan`."""
    remove_start()
    surface, to_template = _brain_surface()
    centre = geometry.transform_points(to_template, np.array(surface.GetCenter()))
    placement = geometry.translation(geometry.landmarks(scan, scan.GetParentTransformNode()).mean(axis=0) - centre)
    start = nodes.add(slicer.vtkMRMLLinearTransformNode(), START_ROLE, "Template placed by hand")
    start.SetMatrixTransformToParent(geometry.vtk_matrix(placement))
    start.SetCenterOfTransformation(*centre)
    start.CreateDefaultDisplayNodes()
    start.GetDisplayNode().SetEditorVisibility(True)
    start.GetDisplayNode().SetEditorSliceIntersectionVisibility(True)
    start.GetDisplayNode().SetEditorVisibility3D(False)
    outline = create_outline(np.eye(4), _START_OUTLINE_ROLE, "Template outline to place", (0.2, 0.9, 1.0))
    outline.SetAndObserveTransformNodeID(start.GetID())
    return start


def remove_start() -> None:
    for node in nodes.with_role("vtkMRMLModelNode", _START_OUTLINE_ROLE):
        nodes.remove(node)
    for node in nodes.with_role("vtkMRMLTransformNode", START_ROLE):
        nodes.remove(node)


def write_start(start: Node, path: Path) -> None:
    """Writes a transform that carries the template onto the displayed scan as ITK's text format."""
    to_world = geometry.linear_to_world(start)
    if to_world is None:
        raise InputError(f"{start.GetName()} is not linear, so a registration cannot start from it.")
    lps = geometry.swap_ras_lps(to_world)
    parameters = " ".join(map(str, [*lps[:3, :3].ravel().tolist(), *lps[:3, 3].tolist()]))
    header = "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
    path.write_text(f"{header}Parameters: {parameters}\nFixedParameters: 0 0 0\n", encoding="ascii")
