"""Writes DICOM series as scanners do, with pydicom alone."""

import copy
import itertools

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy.spatial.transform import Rotation

from SimpleBADLib.io.grids import Grid, affine, apply

OBLIQUE = Rotation.from_euler("xyz", (12, -7, 5), degrees=True).as_matrix()
GRID = Grid((10, 12, 6), affine(OBLIQUE * (2.0, 2.5, 20.0), (-10, 20, -30)))
SIEMENS = {"Manufacturer": "SIEMENS", "ManufacturerModelName": "Skyra", "MagneticFieldStrength": 3}
PATIENT = {"PatientName": "Muster^Erika", "PatientID": "4711", "PatientAge": "041Y", "PatientSex": "F"}


def voxels(seed=0, grid=GRID):
    return np.random.default_rng(seed).integers(1, 2000, grid.shape).astype(np.int16)


def dataset(**tags):
    made = Dataset()
    for keyword, value in tags.items():
        if value is not None:
            setattr(made, keyword, value)
    return made


def _decimals(numbers):
    return [f"{number:.8f}" for number in numbers]


def classic(description, number=1, values=None, grid=GRID, study="a", private=(), **tags):
    """One dataset for each slice. `private` holds (group, creator, element, type, value)."""
    values = voxels(number, grid) if values is None else values
    common = {
        **SIEMENS,
        **PATIENT,
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "StudyInstanceUID": generate_uid(entropy_srcs=[study]),
        "SeriesInstanceUID": generate_uid(entropy_srcs=[study, str(number)]),
        "StudyDate": "20240301",
        "SeriesTime": f"10{number:02d}00",
        "SeriesNumber": number,
        "SeriesDescription": description,
        "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND"],
        "ImageOrientationPatient": _decimals((grid.to_world[:3, :2] / grid.spacing[:2]).T.ravel()),
        "PixelSpacing": _decimals(grid.spacing[1::-1]),
        "SliceThickness": f"{grid.spacing[2]:.4f}",
    }
    slices = []
    for index, plane in enumerate(values):
        position = _decimals(apply(grid.to_world, np.array([0, 0, index])))
        made = dataset(**common | {"ImagePositionPatient": position} | tags)
        made.file_meta = FileMetaDataset()
        made.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        made.InstanceNumber = index + 1
        made.set_pixel_data(plane, "RGB" if plane.ndim == 3 else "MONOCHROME2", 8 * plane.itemsize)
        for group, creator, element, kind, value in private:
            made.private_block(group, creator, create=True).add_new(element, kind, value)
        slices.append(made)
    return slices


def enhanced(slices):
    """Classic slices as the frames of one file."""
    made = copy.deepcopy(slices[0])
    moved = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
        "MRDiffusionSequence": ["DiffusionBValue"],
    }
    made.PerFrameFunctionalGroupsSequence = [
        dataset(
            **{group: [dataset(**{key: one.get(key) for key in keys})] for group, keys in moved.items()},
            MREchoSequence=[dataset(EffectiveEchoTime=one.get("EchoTime"))],
            FrameContentSequence=[dataset(StackID="1", InStackPositionNumber=int(one.InstanceNumber))],
        )
        for one in slices
    ]
    for keyword in ("EchoTime", *itertools.chain(*moved.values())):
        made.pop(keyword, None)
    made.SOPClassUID = EnhancedMRImageStorage
    made.set_pixel_data(np.stack([one.pixel_array for one in slices]), "MONOCHROME2", 16)
    return [made]


def save(folder, *series, chunks=1):
    """In no order, under names that say nothing, in one folder or dealt over `chunks` of them."""
    slices = list(itertools.chain(*series))
    folders = [folder / f"part {index}" for index in range(chunks)] if chunks > 1 else [folder]
    files = []
    for index in np.random.default_rng(0).permutation(len(slices)):
        place = folders[len(files) % chunks]
        place.mkdir(parents=True, exist_ok=True)
        files.append(place / f"IM{sum(1 for _ in place.iterdir())}")
        pydicom.dcmwrite(files[-1], slices[index], enforce_file_format=True)
    return files
