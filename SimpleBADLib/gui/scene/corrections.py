"""Rigid corrections between sequences, as transform nodes that can be taken off again."""

import numpy as np
import slicer
import vtk

from . import geometry, nodes
from .nodes import Node, Volume

ROLE = "correction"
_USERS_TRANSFORM = "usersTransform"


def is_corrected(volume: Volume) -> bool:
    return nodes.role_of(volume.GetParentTransformNode()) == ROLE


def users_transform(volume: Volume) -> Node | None:
    """The transform that the user has a volume under, whether or not it is corrected."""
    parent = volume.GetParentTransformNode()
    return parent.GetNodeReference(_USERS_TRANSFORM) if is_corrected(volume) else parent


def create(volume: Volume, shift: np.ndarray, name: str) -> Node:
    """A transform that shows `volume` moved by `shift`, in world coordinates, from where the user has it."""
    parent = users_transform(volume)
    to_world = geometry.linear_to_world(parent)
    if to_world is None:
        # No matrix beneath a warp can move its result, so the correction holds a copy of the warp.
        warp = vtk.vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.DeepCopyTransform(warp, geometry.between(parent, None))
        correction = nodes.add(slicer.vtkMRMLTransformNode(), ROLE, name)
        correction.SetAndObserveTransformToParent(warp)
        correction.ApplyTransformMatrix(geometry.vtk_matrix(shift))
    else:
        correction = nodes.add(slicer.vtkMRMLLinearTransformNode(), ROLE, name)
        correction.SetMatrixTransformToParent(geometry.vtk_matrix(np.linalg.inv(to_world) @ shift @ to_world))
        correction.SetAndObserveTransformNodeID(nodes.id_of(parent))
    correction.SetNodeReferenceID(_USERS_TRANSFORM, nodes.id_of(parent))
    return correction


def apply(volume: Volume, correction: Node) -> None:
    """Leaves alone a volume that the user has since put under another transform."""
    if volume.GetParentTransformNode() is correction.GetNodeReference(_USERS_TRANSFORM):
        volume.SetAndObserveTransformNodeID(correction.GetID())


def undo(correction: Node) -> None:
    for volume in nodes.scans():
        if volume.GetParentTransformNode() is correction:
            volume.SetAndObserveTransformNodeID(correction.GetNodeReferenceID(_USERS_TRANSFORM))
