"""The voxels of a DICOM stack."""

import shutil
import subprocess
from functools import lru_cache
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.filereader import read_dataset
from pydicom.pixels import pixel_array

from ...core.errors import InputError
from ..grids import Grid
from ..images import read_volumes
from ..scratch import scratch_folder
from ..voxel_checks import unwrapped
from .description import describe
from .headers import Slice, number_of, slices_in, text_of
from .series import Stack
from .slice_geometry import is_mosaic, upright_grid, volumes_of

# No defaults file of the user's, no sidecar, no compression, and neither cropped nor turned.
_DCM2NIIX_OPTIONS = ("-g", "i", "-b", "n", "-z", "n", "-x", "i", "-f", "image", "-o", "out", "in")


def read_stack(stack: Stack, source: Path) -> tuple[np.ndarray, Grid]:
    """(volumes, z, y, x), with rows from the bottom up. Several volumes are the directions of one b-value."""
    series = describe(stack, source)
    if "COLOUR" in series.image_type or "NOT MR" in series.image_type:
        raise InputError(f"{source} ({series.label}) is {series.passed_over_as}.")
    if series.why_unusable:
        raise InputError(f"{source} ({series.label}) cannot be used: {series.why_unusable}.")
    if is_mosaic(stack.slices[0]):
        return _read_mosaics(stack.files, source)
    volumes = volumes_of(stack.slices)
    if (grid := upright_grid(volumes[0], stack.slices)) is None:
        raise InputError(f"{source} ({series.label}) cannot be used: its slices do not form one upright stack.")
    frames_of = lru_cache(maxsize=1)(_stored_frames)
    values = np.empty((len(volumes), *grid.shape), np.float32)
    for volume, slices in zip(values, volumes, strict=True):
        stored = unwrapped(np.stack([frames_of(part.file)[part.frame or 0] for part in slices]))
        # Results know their scans by a hash of the voxels, so the arithmetic must stay as it is.
        precision = np.float64 if len({part.scaling for part in slices}) == 1 else np.float32
        for plane, pixels, part in zip(volume, stored, slices, strict=True):
            slope, intercept = np.array(part.scaling, np.float32)
            plane[::-1] = pixels.astype(precision) * slope + intercept
    return values, grid


def _stored_frames(file: Path) -> np.ndarray:
    """(frames, rows, columns), before rescaling."""
    try:
        slices = slices_in(file)
        header, (columns, rows) = slices[0].header, slices[0].size
        syntax = header.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
        if syntax.is_deflated:
            return pixel_array(pydicom.dcmread(file)).reshape(len(slices), rows, columns)
        with file.open("rb") as stream:
            stream.seek(slices[0].pixels_at)
            dataset = read_dataset(stream, syntax.is_implicit_VR, syntax.is_little_endian)
        dataset.update(header)
        dataset.file_meta = header.file_meta
        is_jpeg = syntax in uid.JPEGTransferSyntaxes and dataset.PixelData
        frames = _decoded_by_gdcm(slices[0]) if is_jpeg else pixel_array(dataset)
        return frames.reshape(len(slices), rows, columns)
    except MemoryError:
        raise
    except Exception as error:  # the decoders raise many kinds
        raise InputError(f"{file} is damaged, cut short or in a rare encoding.") from error


def _decoded_by_gdcm(first: Slice) -> np.ndarray:
    """pydicom has no decoder of its own for 16-bit JPEG. ITK rescales all frames like the first, which is undone."""
    if text_of(first.header, "PhotometricInterpretation") != "MONOCHROME2":
        raise ValueError("ITK would invert it")
    slope, intercept = first.scaling
    rescaled = sitk.GetArrayFromImage(sitk.ReadImage(first.file, sitk.sitkFloat64, "GDCMImageIO"))
    kind = "i" if number_of(first.header, "PixelRepresentation") else "u"
    return np.rint((rescaled - intercept) / slope).astype(f"{kind}2")


def _read_mosaics(files: list[Path], source: Path) -> tuple[np.ndarray, Grid]:
    """Only dcm2niix knows where Siemens notes the places of a mosaic's tiles."""
    import dcm2niix

    with scratch_folder() as folder:
        for name in ("in", "out"):
            (folder / name).mkdir()
        for index, file in enumerate(files):
            shutil.copyfile(file, folder / "in" / f"{index}.dcm")
        run = dcm2niix.main(list(_DCM2NIIX_OPTIONS), cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
        # Where it takes slices for tilted or uneven, it adds a resampled copy under a longer name.
        written = sorted((folder / "out").glob("*.nii"), key=lambda file: len(file.name))
        if run.returncode or not written:
            raise InputError(f"{source} cannot be converted: a mosaic is damaged, cut short or in a rare encoding.")
        try:
            return read_volumes(written[0])
        except InputError as error:
            raise InputError(str(error).replace(str(written[0]), str(source))) from error
