"""SimpleITK and nibabel images, taken as their files would be."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.nifti_header import NiftiHeader
from . import nifti
from .grids import RAS_TO_LPS
from .sources import MemoryImage

_SCANNER_CODE = 1
_SAME_FORM_MM = 1e-4


def as_itk_image(source: MemoryImage) -> sitk.Image:
    if isinstance(source.image, sitk.Image):
        _check_its_file(source)
        return source.image
    image, header = _as_nifti(source)
    nifti.check_orientation(header, source)
    values = np.asarray(image.dataobj).T
    if values.dtype.kind not in "buif" or values.ndim < 3 or values.size > np.prod(values.shape[-3:]):
        raise InputError(f"{source} is a single slice, or holds several values per voxel. Give one 3D volume.")
    result = sitk.GetImageFromArray(nifti.as_itk_reads(values).reshape(values.shape[-3:]))
    form = _form_that_itk_reads(image, header)
    lengths = np.linalg.norm(form[:3, :3], axis=0)
    spacing = lengths if nifti.is_only_sheared(header) else np.array(header.pixdim[1:4])
    result.SetSpacing((spacing * header.mm_per_unit).tolist())
    result.SetOrigin((form[:3, 3] * header.mm_per_unit).tolist())
    result.SetDirection((form[:3, :3] / lengths).ravel().tolist())
    return result


def nifti_header_of(source: MemoryImage) -> NiftiHeader | None:
    return None if isinstance(source.image, sitk.Image) else _as_nifti(source)[1]


def _as_nifti(source: MemoryImage) -> tuple[Any, NiftiHeader]:
    """With the header that nibabel would save, which follows any change to the image's affine."""
    import nibabel

    given = source.image
    is_nifti = isinstance(given, nibabel.Nifti1Pair)
    is_analyze = isinstance(given, nibabel.AnalyzeImage) and not is_nifti  # whose affine is a guess
    image = nibabel.Nifti1Image(given.dataobj, None if is_analyze else given.affine, given.header if is_nifti else None)
    return image, NiftiHeader.parse(image.header.binaryblock)


def _form_that_itk_reads(image: Any, header: NiftiHeader) -> np.ndarray:
    """To LPS, in the header's unit and precision. Against a qform, only an upright sform of the scanner's stands."""
    form = image.header.get_sform()
    if header.qform_code:
        qform = image.header.get_qform().astype(np.float32)
        trusted = header.sform_code == _SCANNER_CODE or np.abs(form - qform).max() < _SAME_FORM_MM
        form = form if trusted and nifti.has_upright_sform(header) else qform
    return RAS_TO_LPS @ form


def _check_its_file(source: MemoryImage) -> None:
    """SimpleITK reads a NIfTI file whose sides are unknown without a word, but keeps its header."""
    fields = {key: source.image.GetMetaData(key) for key in source.image.GetMetaDataKeys()}
    codes = [fields.get(f"{form}_code") for form in ("qform", "sform")]
    if codes == ["0", "0"] and source.image.GetDirection() == tuple(np.eye(source.image.GetDimension()).flat):
        raise InputError(f"{source} is of a file that states no orientation, so left and right are unknown.")
    if None not in codes and "0" not in codes:
        sform = np.array([fields[f"srow_{axis}"].split()[:3] for axis in "xyz"], float)
        versor = np.array([fields[f"quatern_{part}"] for part in "bcd"], float)
        rotation = sitk.VersorTransform([*versor, np.sqrt(max(1 - versor @ versor, 0))]).GetMatrix()
        # It keeps the qform's rotation but not its handedness, so only the first two axes can be compared.
        if (np.reshape(rotation, (3, 3)) * sform).sum(0)[:2].prod() < 0:
            raise InputError(f"The qform and sform of {source} are mirror images, so left and right are unknown.")
