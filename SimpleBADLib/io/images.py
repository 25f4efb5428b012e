"""Images and transforms, through SimpleITK."""

import gzip
import locale
import math
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.nifti_header import NiftiHeader, read_nifti_header
from ..core.sequences import IMAGE_SUFFIXES, is_image_file
from . import nifti
from .grids import MAX_VOXELS, Grid, affine
from .memory_images import as_itk_image, nifti_header_of
from .sources import MemoryImage, Source

_NRRD_ORIENTATION = (rb"(?i)^space: *(left|right|LPS|RAS|LAS)", rb"^space directions:")
_METAIMAGE_ORIENTATION = (rb"^(TransformMatrix|Orientation|Rotation) *=",)


if sys.platform == "win32":
    with suppress(locale.Error):  # before Windows 10
        locale.setlocale(locale.LC_CTYPE, ".UTF8")  # SimpleITK hands file names to the C library as UTF-8


def grid_of(image: sitk.Image | sitk.ImageFileReader) -> Grid:
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))[:3, :3]
    return Grid(image.GetSize()[:3], affine(direction * image.GetSpacing()[:3], image.GetOrigin()[:3]))


def to_image(values: np.ndarray, grid: Grid) -> sitk.Image:
    return _placed(sitk.GetImageFromArray(values), grid)


def _placed(image: sitk.Image, grid: Grid) -> sitk.Image:
    image.SetSpacing(grid.spacing.tolist())
    image.SetOrigin(grid.to_world[:3, 3].tolist())
    image.SetDirection((grid.to_world[:3, :3] / grid.spacing).ravel().tolist())
    return image


def read_image(source: Source) -> tuple[np.ndarray, Grid]:
    """A 3D scalar image, in the file's own axis order and type."""
    image = open_image(source)
    return sitk.GetArrayFromImage(image), grid_of(image)


def read_volumes(path: Path) -> tuple[np.ndarray, Grid]:
    """(volumes, z, y, x) of a 3D or 4D image."""
    with _reader_of(path, series=True) as (reader, grid):
        return sitk.GetArrayFromImage(reader.Execute()).reshape(-1, *grid.shape), grid


def read_grid(source: Source, segmentation: bool = False, series: bool = False) -> Grid:
    """Reads no voxels of a file, and refuses what the header alone shows to be unusable."""
    if isinstance(source, MemoryImage):
        return grid_of(open_image(source, segmentation))
    with _reader_of(source, segmentation, series) as (_, grid):
        return grid


def open_image(source: Source, segmentation: bool = False) -> sitk.Image:
    """A segmentation may be cropped to one slice, and one from Slicer may have layers."""
    if isinstance(source, MemoryImage):
        image = as_itk_image(source)
        _check_header(image, image.GetNumberOfComponentsPerPixel(), source, segmentation, series=False)
        return image[:, :, :, 0] if image.GetDimension() == 4 else image
    with _reader_of(source, segmentation) as (reader, grid):
        image = reader.Execute()
    image = image[:, :, :, 0] if image.GetDimension() == 4 else image
    return _placed(image, grid) if grid.is_sheared else image


def nifti_header(source: Source) -> NiftiHeader | None:
    if isinstance(source, MemoryImage):
        return nifti_header_of(source)
    return read_nifti_header(source) if source.name.lower().endswith(nifti.SUFFIXES) else None


@contextmanager
def _reader_of(
    path: Path, segmentation: bool = False, series: bool = False
) -> Iterator[tuple[sitk.ImageFileReader, Grid]]:
    if not path.is_file():
        raise InputError(f"{path} {'is a folder, not an image' if path.is_dir() else 'does not exist'}.")
    if not is_image_file(path.name):
        raise InputError(f"{path} is not named like a NIfTI, NRRD or MetaImage file ({', '.join(IMAGE_SUFFIXES[:6])}).")
    reader = sitk.ImageFileReader()
    try:
        if header := nifti_header(path):
            _check_size(header.size, path)
            nifti.check_orientation(header, path)
        with nifti.readable(header, path) if header else nullcontext(path) as readable:
            reader.SetFileName(str(readable))
            reader.ReadImageInformation()
            _check_header(reader, reader.GetNumberOfComponents(), path, segmentation, series)
            grid = grid_of(reader)
            yield reader, Grid(grid.size, nifti.sform_of(header)) if header and nifti.is_only_sheared(header) else grid
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        cause = re.sub(r"^.*ERROR: (\w+\(\w+\): )?", "", str(error).strip(), flags=re.DOTALL).splitlines()[0]
        raise InputError(f"{path} is damaged, cut short or not a NIfTI, NRRD or MetaImage file ({cause})") from error


def require_orientation(path: Path) -> None:
    """For a header that states none, ITK assumes one. A NIfTI file's is checked when it is opened."""
    name = path.name.lower()
    if name.endswith(nifti.SUFFIXES):
        return
    fields = _NRRD_ORIENTATION if name.endswith((".nrrd", ".nhdr")) else _METAIMAGE_ORIENTATION
    with path.open("rb") as file:
        header = file.read(1 << 20)
    if not all(re.search(field, header, re.MULTILINE) for field in fields):
        raise InputError(f"{path} states no orientation, so left and right are unknown. Convert it from DICOM again.")


def _check_size(size: tuple[int, ...], path: Source) -> None:
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{path} has {' x '.join(map(str, size))} voxels, and the limit is {MAX_VOXELS:,}.")


def _check_header(
    image: sitk.Image | sitk.ImageFileReader, components: int, path: Source, segmentation: bool, series: bool
) -> None:
    size = image.GetSize()
    _check_size((*size, components) if components > 1 else size, path)
    if components > 1 and not (segmentation and image.HasMetaDataKey("Segment0_ID")):
        raise InputError(f"{path} holds several values per voxel (colour, complex or 4D). Give one 3D volume.")
    if math.prod(size[3:]) > 1 and not series:
        raise InputError(
            f"{path} holds several values per voxel: it is a 4D series of {math.prod(size[3:])} volumes. "
            "Give one 3D volume or, for diffusion, put its .bval file beside it."
        )
    if len(size) < 3 or (min(size[:3]) < 2 and not segmentation):
        raise InputError(f"{path} is a single slice ({' x '.join(map(str, size))}). Give a 3D volume.")


def write_image(path: Path, values: np.ndarray, grid: Grid, compressed: bool = True) -> None:
    try:
        sitk.WriteImage(to_image(values, grid), str(path), useCompression=compressed, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"{path} cannot be written. Is the disk full?") from error


def write_transform(path: Path, matrix: np.ndarray) -> None:
    sitk.WriteTransform(sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist()), str(path))


def read_transform(path: Path) -> np.ndarray:
    """A linear ITK transform as a 4x4 matrix."""
    try:
        transform = sitk.ReadTransform(str(path))
    except RuntimeError as error:
        raise InputError(f"{path} is missing or is not an ITK transform file.") from error
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise InputError(f"{path} is not a linear 3D transform.")
    origin = np.array(transform.TransformPoint((0, 0, 0)))
    linear = np.array([transform.TransformPoint(axis) for axis in np.eye(3).tolist()]).T - origin[:, None]
    if not np.linalg.det(linear) > 0:
        raise InputError(f"{path} mirrors or flattens space. A transform must keep left and right.")
    return affine(linear, origin)
