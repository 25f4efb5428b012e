"""A study of the paper's size as classic DICOM among ten unused series, against the same study as NIfTI."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pydicom

from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.scans import read_scan
from Testing.io.dicom_files import classic, save

from .clinical_cohort import write_study
from .timing import table, timed

REPEATS = 5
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


def _seconds(*arguments):
    """On the clock, and of the processor."""
    before = os.times()
    command = [sys.executable, "-m", "SimpleBADLib", *arguments]
    clock, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    after = os.times()
    return clock, after.children_user + after.children_system - before.children_user - before.children_system


def run(data, repeats=REPEATS):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        nifti = write_study(folder / "nifti", 100, "tumour", detail_mm=2.0)
        dicom = write_export(nifti, folder / "dicom", data / "formats" / "transfer-syntaxes" / "1.dcm")
        runs = {(verb, study): [] for verb in ("inspect", "detect") for study in (nifti, dicom)}
        for _ in range(repeats):
            for (verb, study), seconds in runs.items():
                seconds.append(_seconds(verb, study, "--out", folder / "out" / f"{verb}.csv"))
                shutil.rmtree(folder / "out")
        rows = []
        for verb in ("inspect", "detect"):
            for index, measure in enumerate(("clock", "processor")):
                both = [statistics.median(one[index] for one in runs[verb, study]) for study in (nifti, dicom)]
                rows.append((verb, measure, *both, both[1] / both[0]))
        title = f"A study among {len(list(dicom.iterdir()))} DICOM files (seconds, median of {repeats})"
        table(title, ("Verb", "Time", "NIfTI", "DICOM", "Ratio"), rows)
