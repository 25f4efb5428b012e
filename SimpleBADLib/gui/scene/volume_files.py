"""Moves volumes between the scene and the worker's files."""

from pathlib import Path

import numpy as np
import slicer
import vtk

from ...core.errors import InputError
from . import corrections, geometry
from .nodes import Node, Volume

_ONE_FILE = 4  # vtkSlicerVolumesLogic::SingleFile


def write_as_displayed(volume: Volume, path: Path) -> None:
    """Writes a copy in world coordinates, under the user's transform but without an earlier run's correction."""
    write_under(volume, corrections.users_transform(volume), path)


def write_under(volume: Volume, transform: Node | None, path: Path) -> None:
    """Writes a copy as it would lie under `transform`."""
    to_world = geometry.linear_to_world(transform)
    copy = slicer.vtkMRMLScalarVolumeNode()
    if to_world is not None and not _is_sheared(to_world @ geometry.ijk_to_local(volume)):
        copy.SetAndObserveImageData(volume.GetImageData())
        geometry.set_ijk_to_local(copy, to_world @ geometry.ijk_to_local(volume))
    else:
        _resample(volume, transform, copy)
    _write(copy, path)


def write_voxels(voxels: np.ndarray, ijk_to_ras: np.ndarray, path: Path) -> None:
    volume = slicer.vtkMRMLScalarVolumeNode()
    slicer.util.updateVolumeFromArray(volume, voxels)
    geometry.set_ijk_to_local(volume, ijk_to_ras)
    _write(volume, path)


def _write(volume: Volume, path: Path) -> None:
    storage = slicer.vtkMRMLVolumeArchetypeStorageNode()
    storage.SetFileName(str(path))
    storage.SetUseCompression(False)
    if not storage.WriteData(volume):
        raise InputError(f"{path} could not be written. Is the disk full?")


def _is_sheared(ijk_to_world: np.ndarray) -> bool:
    axes = ijk_to_world[:3, :3] / np.linalg.norm(ijk_to_world[:3, :3], axis=0)
    return not np.allclose(axes.T @ axes, np.eye(3), atol=1e-4)


def _resample(volume: Volume, transform: Node | None, copy: Volume) -> None:
    """A warp or a shear fits in no image header, so the copy gets an upright grid around the displayed volume."""
    inner = geometry.landmarks(volume, transform)
    margin = np.ptp(inner, axis=0) * 0.4  # the landmarks span the middle three fifths
    spacing = max(min(volume.GetSpacing()), 1.0)
    grid = np.diag([spacing, spacing, spacing, 1.0])
    grid[:3, 3] = inner.min(axis=0) - margin
    size = np.ceil((np.ptp(inner, axis=0) + 2 * margin) / spacing).astype(int)

    to_source = vtk.vtkGeneralTransform()
    to_source.PostMultiply()
    to_source.Concatenate(geometry.vtk_matrix(grid))
    to_source.Concatenate(geometry.between(None, transform))
    to_source.Concatenate(geometry.vtk_matrix(np.linalg.inv(geometry.ijk_to_local(volume))))
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(volume.GetImageData())
    reslice.SetResliceTransform(to_source)
    reslice.SetInterpolationModeToLinear()
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(0, size[0], 0, size[1], 0, size[2])
    reslice.Update()
    copy.SetAndObserveImageData(reslice.GetOutput())
    geometry.set_ijk_to_local(copy, grid)


def read_detached(path: Path, volume: Volume) -> Volume:
    """Fills a node that is in no scene and tied to no file, so saving the scene writes it anew."""
    storage = slicer.vtkMRMLVolumeArchetypeStorageNode()
    storage.SetFileName(str(path))
    storage.SetSingleFile(True)
    if not path.is_file() or not storage.ReadData(volume, True):
        raise InputError(f"{path} could not be read.")
    return volume


def load_scan(path: Path, name: str) -> Volume:
    logic = slicer.app.applicationLogic().GetModuleLogic("Volumes")
    volume = logic.AddArchetypeVolume(str(path), name, _ONE_FILE)
    if volume is None:
        raise InputError(f"{path} could not be read.")
    return volume
