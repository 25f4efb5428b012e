"""Where volumes lie. Matrices are 4x4, and RAS unless a name says LPS."""

from itertools import product

import numpy as np
import slicer
import vtk

from .nodes import Node, Volume

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
_SPREAD = np.array(list(product((0.2, 0.5, 0.8), repeat=3)))


def swap_ras_lps(matrix: np.ndarray | list[list[float]]) -> np.ndarray:
    """The same mapping of points, in the other convention."""
    return _FLIP @ np.asarray(matrix) @ _FLIP


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def translation(offset: np.ndarray | tuple[float, ...]) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix


def ijk_to_local(volume: Volume) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def set_ijk_to_local(volume: Volume, matrix: np.ndarray) -> None:
    volume.SetIJKToRASMatrix(vtk_matrix(matrix))


def vtk_matrix(matrix: np.ndarray) -> vtk.vtkMatrix4x4:
    result = vtk.vtkMatrix4x4()
    result.DeepCopy(matrix.ravel().tolist())
    return result


def linear_to_world(transform: Node | None) -> np.ndarray | None:
    """None for a warp."""
    if transform is None:
        return np.eye(4)
    if not transform.IsTransformToWorldLinear():
        return None
    return slicer.util.arrayFromTransformMatrix(transform, toWorld=True)


def between(source: Node | None, target: Node | None) -> vtk.vtkGeneralTransform:
    """Maps points under one transform node to points under another. None is the world."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def landmarks(volume: Volume, transform: Node | None) -> np.ndarray:
    """The world positions [27, 3] of points spread through a volume, if it lay under `transform`."""
    return _to_world(transform, transform_points(ijk_to_local(volume), landmark_indices(volume)))


def landmark_indices(volume: Volume) -> np.ndarray:
    return _SPREAD * (np.array(volume.GetImageData().GetDimensions()) - 1)


def world_positions(volume: Volume, indices: np.ndarray) -> np.ndarray:
    """Of one (i, j, k) or of several, under any transform."""
    return _to_world(volume.GetParentTransformNode(), transform_points(ijk_to_local(volume), indices))


def index_at(volume: Volume, point: np.ndarray) -> np.ndarray:
    """The (i, j, k) of a world position, not rounded."""
    local = between(None, volume.GetParentTransformNode()).TransformPoint(point)
    return transform_points(np.linalg.inv(ijk_to_local(volume)), np.array(local))


def nearest_values(voxels: np.ndarray, indices: np.ndarray, outside: float = 0) -> np.ndarray:
    """Of an array (k, j, i), at indices (n, 3) given as (i, j, k)."""
    i, j, k = np.rint(indices).astype(np.int32).T
    depth, rows, columns = voxels.shape[:3]
    inside = (i >= 0) & (i < columns) & (j >= 0) & (j < rows) & (k >= 0) & (k < depth)
    values = voxels[k * inside, j * inside, i * inside]
    return np.where(inside if values.ndim == 1 else inside[:, None], values, outside)


def _to_world(transform: Node | None, points: np.ndarray) -> np.ndarray:
    return np.apply_along_axis(between(transform, None).TransformPoint, -1, points)


def farthest(points: np.ndarray, others: np.ndarray) -> float:
    return float(np.linalg.norm(points - others, axis=1).max())


def ijk_to_world(volume: Volume) -> np.ndarray | None:
    """None for a volume under a warp."""
    parent = linear_to_world(volume.GetParentTransformNode())
    return None if parent is None else parent @ ijk_to_local(volume)
