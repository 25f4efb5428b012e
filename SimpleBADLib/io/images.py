"""Images and transforms, through SimpleITK."""

import gzip
import locale
import math
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import igzip

from ..core.errors import InputError, is_out_of_memory
from ..core.nifti_header import NiftiHeader, read_nifti_header
from ..core.sequences import IMAGE_SUFFIXES, is_image_file
from . import nifti
from .grids import MAX_VOXELS, Grid, affine
from .memory_images import as_itk_image, nifti_header_of
from .sources import MemoryImage, Source

_HEADER_LIMIT = 1 << 20
_COPY_BYTES = 1 << 20
_NRRD_ORIENTATION = (rb"(?i)^space: *(left|right|LPS|RAS|LAS)", rb"^space directions:")
_METAIMAGE_ORIENTATION = (rb"^(TransformMatrix|Orientation|Rotation) *=",)


if sys.platform == "win32":
    with suppress(locale.Error):  # before Windows 10
        locale.setlocale(locale.LC_CTYPE, ".UTF8")  # SimpleITK hands file names to the C library as UTF-8


def grid_of(image: sitk.Image | sitk.ImageFileReader) -> Grid:
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))[:3, :3]
    return Grid(image.GetSize()[:3], affine(direction * image.GetSpacing()[:3], image.GetOrigin()[:3]))


def to_image(values: np.ndarray, grid: Grid) -> sitk.Image:
    image = sitk.GetImageFromArray(values)
    image.SetSpacing(grid.spacing.tolist())
    image.SetOrigin(grid.to_world[:3, 3].tolist())
    image.SetDirection((grid.to_world[:3, :3] / grid.spacing).ravel().tolist())
    return image


def read_image(source: Source) -> tuple[np.ndarray, Grid]:
    """A 3D scalar image, in the file's own axis order and type."""
    image = open_image(source)
    return sitk.GetArrayFromImage(image), grid_of(image)


def read_exact_values(source: Source) -> tuple[np.ndarray, Grid]:
    """As `read_image`, but with the NaNs and infinities of a NIfTI image, which ITK reads as 0."""
    with _opened(source) as (read, grid):
        if not (header := nifti_header(source)):
            return sitk.GetArrayFromImage(read()).reshape(grid.shape), grid
        values = nifti.read_voxels(header, source) if isinstance(source, Path) else np.asarray(source.image.dataobj).T
        return values.astype(values.dtype.newbyteorder("="), order="C").reshape(grid.shape), grid


def read_volumes(path: Path) -> tuple[np.ndarray, Grid]:
    """(volumes, z, y, x) of a 3D or 4D image."""
    with _opened(path, series=True) as (read, grid):
        return sitk.GetArrayFromImage(read()).reshape(-1, *grid.shape), grid


def read_grid(source: Source, segmentation: bool = False, series: bool = False) -> Grid:
    """Reads no voxels of a file, and refuses what the header alone shows to be unusable."""
    with _opened(source, segmentation, series) as (_, grid):
        return grid


def open_image(source: Source, segmentation: bool = False) -> sitk.Image:
    """A segmentation may be cropped to one slice, and one from Slicer may have layers."""
    with _opened(source, segmentation) as (read, _):
        image = read()
    return image[:, :, :, 0] if image.GetDimension() == 4 else image


def nifti_header(source: Source) -> NiftiHeader | None:
    if isinstance(source, MemoryImage):
        return nifti_header_of(source)
    return read_nifti_header(source) if source.name.lower().endswith(nifti.SUFFIXES) else None


@contextmanager
def _opened(
    source: Source, segmentation: bool = False, series: bool = False
) -> Iterator[tuple[Callable[[], sitk.Image], Grid]]:
    """For an image whose header is in order: the function that reads it, and its grid."""
    if isinstance(source, MemoryImage):
        image = as_itk_image(source)
        _check_components(source, image, image.GetNumberOfComponentsPerPixel(), segmentation)
        _check_size(source, image.GetSize(), segmentation, series)
        yield lambda: image, grid_of(image)
        return
    if not source.is_file():
        raise InputError(f"{source} {'is a folder, not an image' if source.is_dir() else 'does not exist'}.")
    if not is_image_file(source.name):
        raise InputError(f"{source} is not named like an image file ({', '.join(IMAGE_SUFFIXES[:6])}).")
    try:
        yield _open_file(source, segmentation, series)
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        if is_out_of_memory(error):
            raise
        cause = re.sub(r"^.*ERROR: (\w+\(\w+\): )?", "", str(error).strip(), flags=re.DOTALL).splitlines()[0]
        raise InputError(f"{source} is damaged, cut short or not a NIfTI, NRRD or MetaImage file ({cause})") from error


def _open_file(path: Path, segmentation: bool, series: bool) -> tuple[Callable[[], sitk.Image], Grid]:
    if header := nifti_header(path):
        _check_size(path, header.size, segmentation, series)
        nifti.check_orientation(header, path)
        nifti.require_whole(header, path)
        if nifti.is_only_sheared(header):
            return _without_itk(header, path, Grid(header.size[:3], nifti.sform_of(header)))
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    _check_components(path, reader, reader.GetNumberOfComponents(), segmentation)
    _check_size(path, reader.GetSize(), segmentation, series)
    if header and path.suffix.lower() == ".gz" and path.with_suffix("").exists():  # whose voxels ITK would read
        return _without_itk(header, path, grid_of(reader))
    return reader.Execute, grid_of(reader)


def _without_itk(header: NiftiHeader, path: Path, grid: Grid) -> tuple[Callable[[], sitk.Image], Grid]:
    def read() -> sitk.Image:
        volumes = [to_image(volume, grid) for volume in nifti.as_itk_reads(nifti.read_voxels(header, path))]
        return sitk.JoinSeries(volumes) if volumes[1:] else volumes[0]

    return read, grid


def require_orientation(path: Path) -> None:
    """For a header that states none, ITK assumes one. A NIfTI file's is checked when it is opened."""
    name = path.name.lower()
    if name.endswith(nifti.SUFFIXES):
        return
    fields = _NRRD_ORIENTATION if name.endswith((".nrrd", ".nhdr")) else _METAIMAGE_ORIENTATION
    with path.open("rb") as file:
        header = file.read(_HEADER_LIMIT)
    if not all(re.search(field, header, re.MULTILINE) for field in fields):
        raise InputError(f"{path} states no orientation, so left and right are unknown. Convert it from DICOM again.")


def _check_components(source: Source, image: sitk.Image | sitk.ImageFileReader, count: int, segmentation: bool) -> None:
    if count > 1 and not (segmentation and image.HasMetaDataKey("Segment0_ID")):
        raise InputError(f"{source} holds several values per voxel (colour, complex or 4D). Give one 3D volume.")
    if count > 1:
        _check_size(source, (*image.GetSize(), count), segmentation, series=True)


def _check_size(source: Source, size: tuple[int, ...], segmentation: bool, series: bool) -> None:
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{source} has {' x '.join(map(str, size))} voxels, and the limit is {MAX_VOXELS:,}.")
    if math.prod(size[3:]) > 1 and not series:
        raise InputError(
            f"{source} holds several values per voxel: it is a 4D series of {math.prod(size[3:])} volumes. "
            "Give one 3D volume or, for diffusion, put its .bval file beside it."
        )
    if len(size) < 3 or (min(size[:3]) < 2 and not segmentation):
        raise InputError(f"{source} is a single slice ({' x '.join(map(str, size))}). Give a 3D volume.")


def write_image(path: Path, values: np.ndarray, grid: Grid, compressed: bool = True) -> None:
    if path.name.endswith(".nii.gz"):  # ISA-L compresses seven times as fast as ITK
        plain = path.with_name(f".{path.stem}")
        try:
            write_image(plain, values, grid, compressed=False)
            with plain.open("rb") as source, igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0) as target:
                shutil.copyfileobj(source, target, _COPY_BYTES)
        finally:
            plain.unlink(missing_ok=True)
        return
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
