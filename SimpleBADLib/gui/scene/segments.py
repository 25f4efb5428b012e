"""Moves masks between a label volume and the segments of a segmentation."""

from dataclasses import dataclass

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from ...core.errors import InputError
from . import geometry, nodes
from .nodes import Node, Volume
from .result import Result


@dataclass(frozen=True, eq=False)
class Mask:
    voxels: np.ndarray  # bool (k, j, i)
    to_labels: np.ndarray  # 4x4, from its indices to those of the label volume

    def equals(self, other: np.ndarray) -> bool:
        """Whether it is exactly these voxels (k, j, i) of the label volume."""
        if not np.allclose(self.to_labels[:3, :3], np.eye(3), atol=1e-3):
            return False
        own = geometry.transform_points(self.to_labels, np.argwhere(self.voxels)[:, ::-1])[:, ::-1]
        theirs = np.argwhere(other)
        return own.shape == theirs.shape and np.allclose(own, theirs, atol=0.05)


def create(result: Result, role: str, name: str) -> Node:
    """An empty segmentation of a result, in the folder and under the transform of its maps."""
    segmentation, layer, tree = (
        nodes.add(slicer.vtkMRMLSegmentationNode(), role, name),
        result.layers[0],
        nodes.hierarchy(),
    )
    segmentation.CreateDefaultDisplayNodes()
    segmentation.GetDisplayNode().SetSliceIntersectionThickness(2)
    segmentation.SetAndObserveTransformNodeID(layer.GetTransformNodeID())
    nodes.put_in_folder(tree.GetItemParent(tree.GetItemByDataNode(layer)), segmentation)
    result.refer(role, segmentation)
    return segmentation


def ids_in(segmentation: Node) -> list[str]:
    return list(segmentation.GetSegmentation().GetSegmentIDs())


def add(segmentation: Node, key: str, name: str, colour: tuple[float, ...], labels: Volume, label: int) -> None:
    """Adds the voxels that have one label as a segment."""
    voxels = np.argwhere(slicer.util.arrayFromVolume(labels) == label)
    low, high = voxels.min(0), voxels.max(0)
    image = slicer.vtkOrientedImageData()
    image.SetExtent(*np.stack([low, high], 1)[::-1].ravel().tolist())
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    image.SetImageToWorldMatrix(geometry.vtk_matrix(_labels_to_local(segmentation, labels)))
    mask = _voxels_of(image)
    mask[:] = 0
    mask[tuple((voxels - low).T)] = 1
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(*colour)
    segment.AddRepresentation(slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName(), image)
    segmentation.GetSegmentation().AddSegment(segment, key)


def mask_of(segmentation: Node, key: str, labels: Volume) -> Mask | None:
    """None for an empty segment."""
    image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    if not segmentation.GetBinaryLabelmapRepresentation(key, image) or image.IsEmpty():
        return None
    image.GetImageToWorldMatrix(matrix)
    first = np.eye(4)
    first[:3, 3] = image.GetExtent()[::2]
    to_labels = np.linalg.inv(_labels_to_local(segmentation, labels)) @ slicer.util.arrayFromVTKMatrix(matrix) @ first
    voxels = _voxels_of(image) != 0
    return Mask(voxels, to_labels) if voxels.any() else None


def _voxels_of(image: Node) -> np.ndarray:
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def _labels_to_local(segmentation: Node, labels: Volume) -> np.ndarray:
    own, theirs = segmentation.GetParentTransformNode(), labels.GetParentTransformNode()
    if own is theirs:
        return geometry.ijk_to_local(labels)
    to_world, from_labels = geometry.linear_to_world(own), geometry.ijk_to_world(labels)
    if to_world is None or from_labels is None:
        raise InputError(f"{segmentation.GetName()} is warped against its maps. Take the transform off.")
    return np.linalg.inv(to_world) @ from_labels
