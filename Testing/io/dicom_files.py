"""Writes DICOM series as scanners do, with pydicom alone."""

import copy
import itertools
import struct

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, JPEGLossless, MRImageStorage, generate_uid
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


def as_lossless_jpeg(one, predictor):
    """ITU-T T.81, process 14, with one Huffman table that gives every size of difference five bits."""
    frames = one.pixel_array.astype(np.uint16).astype(int).reshape(-1, one.Rows, one.Columns)
    one.PixelData = encapsulate([_lossless_jpeg(frame, predictor) for frame in frames])
    one["PixelData"].VR, one["PixelData"].is_undefined_length = "OB", True
    one.file_meta.TransferSyntaxUID = JPEGLossless


def _lossless_jpeg(frame, predictor):
    a, b, c = np.roll(frame, 1, 1), np.roll(frame, 1, 0), np.roll(frame, (1, 1), (0, 1))
    predicted = [a, b, c, a + b - c, a + ((b - c) >> 1), b + ((a - c) >> 1), (a + b) >> 1][predictor - 1].copy()
    predicted[0], predicted[1:, 0], predicted[0, 0] = a[0], b[1:, 0], 2**15
    bits = ""
    for difference in ((frame - predicted + 2**15) % 2**16 - 2**15).ravel().tolist():
        size = abs(difference).bit_length()
        bits += f"{size:05b}" + (f"{(difference - (difference < 0)) % 2**size:0{size}b}" if 0 < size < 16 else "")
    bits += "1" * (-len(bits) % 8)
    scan = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\x00")
    segments = {
        0xC3: struct.pack(">BHH4B", 16, *frame.shape, 1, 1, 0x11, 0),
        0xC4: bytes([0, 0, 0, 0, 0, 17, *[0] * 11, *range(17)]),
        0xDA: bytes([1, 1, 0, predictor, 0, 0]),
    }
    head = b"".join(struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in segments.items())
    return b"\xff\xd8" + head + scan + b"\xff\xd9"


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
