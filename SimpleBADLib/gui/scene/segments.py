"""Moves masks between the voxels of a result's maps and the segments of a segmentation."""

import re
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from ...core.errors import InputError
from . import geometry, nodes
from .nodes import Node, Volume
from .result import ROLE, Result

_LABELMAP = slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName()


@dataclass(frozen=True, eq=False)
class Mask:
    voxels: np.ndarray  # bool (k, j, i), cropped to what is true
    to_maps: np.ndarray  # 4x4, from its indices to those of the maps

    @classmethod
    def of_indices(cls, indices: np.ndarray, to_maps: np.ndarray | None = None) -> "Mask":
        """Of at least one (i, j, k), by default of the maps themselves."""
        corner = indices.min(0)
        voxels = np.zeros((indices.max(0) - corner + 1)[::-1], bool)
        voxels[tuple((indices - corner).T[::-1])] = True
        return cls(voxels, (np.eye(4) if to_maps is None else to_maps) @ geometry.translation(corner))

    @classmethod
    def of_voxels(cls, voxels: np.ndarray, to_maps: np.ndarray) -> "Mask | None":
        """None if no voxel is true."""
        flat = np.flatnonzero(voxels)
        return cls.of_indices(np.stack(np.unravel_index(flat, voxels.shape)[::-1], 1), to_maps) if len(flat) else None

    def moved(self, matrix: np.ndarray) -> "Mask":
        return Mask(self.voxels, matrix @ self.to_maps)

    def contains(self, indices: np.ndarray) -> np.ndarray:
        """For (n, 3) indices of the maps."""
        return (
            geometry.nearest_values(self.voxels, geometry.transform_points(np.linalg.inv(self.to_maps), indices)) != 0
        )

    @cached_property
    def indices(self) -> np.ndarray:
        """Where its voxels lie among those of the maps, as (i, j, k)."""
        return geometry.transform_points(self.to_maps, np.argwhere(self.voxels)[:, ::-1])

    @cached_property
    def checksum(self) -> int:
        return checksum_of(self.indices)


def checksum_of(indices: np.ndarray) -> int:
    """Tells whether an outline was edited."""
    return zlib.crc32(np.rint(indices * 10 + 0.01).astype(np.int32, order="C"))


def key_of(number: int) -> str:
    return f"Finding_{number}"


def number_of(key: str) -> int | None:
    """None for a segment that the reader has added."""
    found = re.fullmatch(r"Finding_(\d+)", key)
    return int(found[1]) if found else None


def create(result: Result, role: str, name: str, derived: bool = False) -> Node:
    """An empty segmentation, under the transform of a result's maps. A derived one is neither listed nor saved."""
    segmentation, layer = slicer.vtkMRMLSegmentationNode(), result.layers[0]
    segmentation.SetHideFromEditors(derived)
    segmentation.SetSaveWithScene(not derived)
    nodes.add(segmentation, role, name).CreateDefaultDisplayNodes()
    segmentation.GetDisplayNode().SetSaveWithScene(not derived)
    segmentation.GetDisplayNode().SetSliceIntersectionThickness(2)
    segmentation.SetAndObserveTransformNodeID(layer.GetTransformNodeID())
    if derived:
        segmentation.SetNodeReferenceID(ROLE, result.node.GetID())
    else:
        nodes.put_beside(layer, segmentation)
        result.refer(role, segmentation)
    return segmentation


def ids_in(segmentation: Node) -> list[str]:
    return list(segmentation.GetSegmentation().GetSegmentIDs())


def add(segmentation: Node, key: str, name: str, colour: tuple[float, ...], layer: Volume, mask: Mask) -> None:
    """`layer` is any volume on the maps' grid. A segment with that key is replaced."""
    image = slicer.vtkOrientedImageData()
    image.SetDimensions(*mask.voxels.shape[::-1])
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    image.SetImageToWorldMatrix(geometry.vtk_matrix(_maps_to_local(segmentation, layer) @ mask.to_maps))
    _voxels_of(image)[:] = mask.voxels
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(*colour)
    segment.AddRepresentation(_LABELMAP, image)
    if segmentation.GetSegmentation().GetSegment(key):
        segmentation.RemoveSegment(key)
    segmentation.GetSegmentation().AddSegment(segment, key)


def masks_of(segmentation: Node, layer: Volume, cached: bool = True) -> dict[str, Mask | None]:
    """By key, and None for an empty segment. The cache misses voxels that a script has changed without a signal."""
    if not cached:
        _local_mask.cache_clear()
    to_maps, masks = np.linalg.inv(_maps_to_local(segmentation, layer)), {}
    for key in ids_in(segmentation):
        image = segmentation.GetSegmentation().GetSegment(key).GetRepresentation(_LABELMAP)
        masks[key] = _local_mask(segmentation.GetID(), key, image.GetMTime() if image else 0, to_maps.tobytes())
    return masks


@lru_cache(maxsize=1024)
def _local_mask(segmentation_id: str, key: str, modified: int, to_maps: bytes) -> Mask | None:
    image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    if not slicer.mrmlScene.GetNodeByID(segmentation_id).GetBinaryLabelmapRepresentation(key, image) or image.IsEmpty():
        return None
    image.GetImageToWorldMatrix(matrix)
    to_local = slicer.util.arrayFromVTKMatrix(matrix) @ geometry.translation(image.GetExtent()[::2])
    return Mask.of_voxels(_voxels_of(image) != 0, np.frombuffer(to_maps).reshape(4, 4) @ to_local)


def _voxels_of(image: Node) -> np.ndarray:
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def _maps_to_local(segmentation: Node, layer: Volume) -> np.ndarray:
    if segmentation.GetParentTransformNode() is layer.GetParentTransformNode():
        return geometry.ijk_to_local(layer)
    to_world, from_maps = geometry.linear_to_world(segmentation.GetParentTransformNode()), geometry.ijk_to_world(layer)
    if to_world is None or from_maps is None:
        raise InputError(f"{segmentation.GetName()} is warped against its maps. Take the transform off.")
    return np.linalg.inv(to_world) @ from_maps
