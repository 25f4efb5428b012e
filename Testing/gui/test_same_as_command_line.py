"""The worker gets from the panel what the command line gets from the files."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from SimpleBADLib.gui.scene import volume_files
from SimpleBADLib.gui.worker.arguments import as_input
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.scans import read_scan
from Testing.host.dicom_database import DicomDatabase
from Testing.io.dicom_files import classic, save

STATED = {"PatientAge": "071Y", "Manufacturer": "SIEMENS", "ManufacturerModelName": "Aera", "MagneticFieldStrength": 3}


@pytest.mark.parametrize("source", ["sidecar", "DICOM"])
def test_age_scanner_and_b_value_reach_the_worker(user, tmp_path, monkeypatch, source):
    file = tmp_path / "trace.nii.gz"
    sitk.WriteImage(sitk.GetImageFromArray(np.random.default_rng(0).random((20, 20, 20), np.float32)), file)
    volume = volume_files.load_scan(file, "trace")
    if source == "sidecar":
        (tmp_path / "trace.json").write_text(json.dumps(STATED | {"DiffusionBValue": 800}))
    else:
        series = classic("trace", 1, DiffusionBValue=800.0, **STATED)
        monkeypatch.setattr(slicer, "dicomDatabase", DicomDatabase(save(tmp_path / "dicom", series)))
        volume.SetAttribute("DICOM.instanceUIDs", series[0].SOPInstanceUID)
    (study,) = select(as_input({"DWI": volume}, tmp_path / "scratch")).studies
    assert study.covariates == {"age": "71", "scanner": "Siemens Aera", "field_strength": "3"}
    assert read_scan(study.images["DWI"], "DWI").b_value == 800
