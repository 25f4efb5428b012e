import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import SimpleBADLib
from SimpleBADLib.core.progress import Failure, Finished, Started, from_json_line
from SimpleBADLib.io.scans import read_scan
from SimpleBADLib.model import last_model
from SimpleBADLib.model.last_model import keeping_last_model, open_model
from Testing.io.dicom_files import classic, save

CPU = torch.device("cpu")


def test_each_line_gets_its_exit_status_and_the_end_of_input_ends_the_process(demo_folder, tmp_path):
    inspect = ["inspect", str(demo_folder / "cohort" / "tumour"), f"--out={tmp_path / 'tablé.csv'}", "--progress=json"]
    commands = [inspect, inspect, ["detect"], ["serve"], {"verb": "info"}, ["info", str(demo_folder / "model")]]
    lines = "\n".join([*map(json.dumps, commands), "", "no JSON"])
    served = subprocess.run([sys.executable, "-m", "SimpleBADLib", "serve"], input=lines.encode(), capture_output=True)
    events = [from_json_line(line) for line in served.stdout.decode(errors="replace").splitlines()]
    assert [event.status for event in events if isinstance(event, Finished)] == [0, 2, 2, 2, 2, 0, 2]
    assert "already exists" in next(event.message for event in events if isinstance(event, Failure))
    assert isinstance(events[0], Started) and served.returncode == 0 and (tmp_path / "tablé.csv").exists()


@pytest.fixture
def model(demo_folder, tmp_path):
    return shutil.copytree(demo_folder / "model", tmp_path / "model", ignore=shutil.ignore_patterns("ae.*"))


def test_a_model_is_kept_only_while_serving_and_while_its_files_are_unchanged(model, monkeypatch):
    monkeypatch.setattr(last_model, "_MAPPING_LOCKS_FILES", False)
    assert open_model(model, CPU) is not open_model(model, CPU)
    with keeping_last_model():
        first = open_model(model, CPU)
        assert open_model(model, CPU) is first
        model.with_name("model.private").mkdir()
        (model.with_name("model.private") / "pm-gram.safetensors").touch()
        assert open_model(model, CPU) is not first
        (model / "model.json").write_text("damaged")
        with pytest.raises(SimpleBADLib.InputError, match=r"model\.json"):
            open_model(model, CPU)


def test_no_model_is_kept_where_that_would_lock_its_files(model, monkeypatch):
    monkeypatch.setattr(last_model, "_MAPPING_LOCKS_FILES", True)
    with keeping_last_model():
        assert open_model(model, CPU) is not open_model(model, CPU)


def test_converted_dicom_has_the_voxels_and_the_place_of_its_source(tmp_path):
    save(tmp_path / "export", classic("t2_tse", 2))
    converted = read_scan(SimpleBADLib.convert(tmp_path / "export", tmp_path / "out") / "T2.nrrd")
    source = read_scan(tmp_path / "export")
    assert np.array_equal(converted.values, source.values)
    assert np.allclose(converted.grid.to_world, source.grid.to_world, atol=1e-4)
