"""A study of the paper's size as classic DICOM among ten unused series."""

import numpy as np
import pydicom

from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.scans import read_scan
from Testing.io.dicom_files import classic, save

_DESCRIPTIONS = {"T1": "t1_se_tra", "T1ce": "t1_se_tra_km", "MPRAGE": "t1_mprage_km", "DWI_b0": "dwi", "DWI": "dwi"}
_UNUSED = {  # and the sequence whose voxels each repeats
    "localizer": "ADC",
    "AAHead_Scout": "MPRAGE",
    "AAHead_Scout_MPR_sag": "ADC",
    "tof_3d": "MPRAGE",
    "tof_3d_MIP": "T1",
    "swi_phase": "T2star",
    "swi_mIP": "T2star",
    "perfusion": "MPRAGE",
    "dwi_FA": "ADC",
    "t1_se_tra_SUB": "T1",
}


def write_export(study, folder, scanners_file):
    """In one folder, each file with all the other elements of a real scanner's header, which take time to pass."""
    scans = {name: read_scan(source, name) for name, source in select(study).studies[0].images.items()}
    others = pydicom.dcmread(scanners_file, stop_before_pixels=True)
    for keyword in ("ScanningSequence", "SequenceName", "EchoTime", "AcquisitionTime", 0x0019100C):
        others.pop(keyword, None)
    numbers = {}
    for description, name in [*((_DESCRIPTIONS.get(name, name), name) for name in scans), *_UNUSED.items()]:
        scan, number = scans[name], numbers.setdefault(description, len(numbers) + 1)
        slices = classic(description, number, scan.values.astype(np.int16), scan.grid, DiffusionBValue=scan.b_value)
        for one in slices:
            one.update({tag: element for tag, element in others.items() if tag not in one})
            one.ProtocolName = description
        save(folder, slices)
    return folder
