import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from sklearn.metrics import average_precision_score

import SimpleBADLib
from SimpleBADLib.core.model_card import private_folder
from SimpleBADLib.core.progress import Progress, Started, from_json_line
from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.runtime import devices


def write_noise(path):
    image = sitk.GetImageFromArray(np.random.default_rng(0).random((60, 70, 60), dtype=np.float32))
    image.SetSpacing((3, 3, 3))
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("method", ["bm", "cm", "pm", "ae"])
def test_the_demo_finds_its_lesions_and_a_healthy_head_looks_quiet(demo_folder, voxels_of, method):
    for case in ("tumour", "metastases"):
        truth = voxels_of(demo_folder / "cohort" / case / "mask.nii.gz")
        scores = voxels_of(demo_folder / "results" / case / f"{method}.nii.gz")
        assert average_precision_score(truth.ravel(), scores.ravel()) > 0.5
    healthy = demo_folder / "results" / "healthy"
    scores = voxels_of(healthy / f"{method}.nii.gz")[voxels_of(healthy / "examined.nii.gz") > 0]
    record = StudyRecord.load(healthy)
    assert (scores > record.scales[method].threshold).mean() < 0.005
    assert record.scores[method] == pytest.approx(scores.mean(), rel=0.05)
    assert all(Path(source).is_file() for source in record.sequences.values())


def test_a_study_is_scored_on_the_sequences_that_it_has(demo_folder, tmp_path, voxels_of):
    def detect(*names):
        files = {name: demo_folder / "cohort" / "tumour" / f"{name}.nii.gz" for name in names}
        out = tmp_path / str(len(names))
        return SimpleBADLib.detect(files, out, model=demo_folder / "model", z_maps=True).records["tumour"]

    one, two, three = detect("FLAIR"), detect("T1", "FLAIR"), detect("T1", "T2", "FLAIR")
    assert list(three.scores) == ["bm", "cm", "pm", "fused"] and "every sequence" in three.skipped["ae"]
    assert [record.scales["bm"].calibrated for record in (one, two, three)] == [True, False, True]
    assert one.scales["bm"].threshold < two.scales["bm"].threshold < three.scales["bm"].threshold
    hot = voxels_of(tmp_path / "2" / "bm.nii.gz") > two.scales["bm"].maximum
    assert np.median(voxels_of(tmp_path / "2" / "z_T1.nii.gz")[hot]) < -3
    assert np.median(voxels_of(tmp_path / "2" / "z_FLAIR.nii.gz")[hot]) > 3


def test_a_failed_secondary_sequence_is_dropped_with_a_notice(demo_folder, tmp_path, simplebad):
    t2, noise = demo_folder / "cohort" / "healthy" / "T2.nii.gz", write_noise(tmp_path / "noise.nii")
    status, text = simplebad(
        "detect", t2, f"FLAIR={noise}", "--model", demo_folder / "model", "--out", tmp_path / "out"
    )
    assert status == 0 and "FLAIR was dropped" in text and "FLAIR is noise.nii" in text
    assert list(StudyRecord.load(tmp_path / "out").sequences) == ["T2"]


def test_a_failed_reference_is_refused_with_a_picture(a_small_model, tmp_path, simplebad):
    noise = write_noise(tmp_path / "noise.nii")
    status, text = simplebad("detect", f"T1={noise}", "--model", a_small_model, "--out", tmp_path / "out")
    (picture,) = (tmp_path / "out").iterdir()
    assert status == 2 and picture.suffix == ".png"
    assert str(noise) in text and str(picture) in text and "--start" in text


def test_one_bad_study_does_not_stop_a_cohort_and_a_rerun_keeps_the_rest(
    a_small_cohort, a_small_model, tmp_path, simplebad
):
    for name in ("good", "bad"):
        shutil.copytree(a_small_cohort / "patient-0", tmp_path / "in" / name)
    (tmp_path / "in" / "bad" / "T1.nii.gz").write_text("not an image")
    command = ("detect", tmp_path / "in", "--model", a_small_model, "--out", tmp_path / "out")
    status, text = simplebad(*command)
    assert status == 1 and "Failed: bad" in text
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"good", "findings.csv", "studies.csv"}

    written = (tmp_path / "out" / "good" / "cm.nii.gz").stat().st_mtime_ns
    shutil.copy(a_small_cohort / "patient-1" / "T1.nii.gz", tmp_path / "in" / "bad")
    assert simplebad(*command)[0] == 0
    status, text = simplebad(*command, "--space", "template")
    assert status == 2 and "nothing is overwritten" in text
    assert (tmp_path / "out" / "good" / "cm.nii.gz").stat().st_mtime_ns == written


def edit_card(model, **changes):
    (model / "model.json").write_text(json.dumps(json.loads((model / "model.json").read_text()) | changes))


def overwrite_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\x01" * 64)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: edit_card(model, format=99), "newer SimpleBAD"),
        (lambda model: edit_card(model, grid=3), "model.json is damaged"),
        (lambda model: edit_card(model, sequences=["T1", "T2"]), "does not describe"),
        (lambda model: edit_card(model, methods=["mine"]), "'mine', which is not known here"),
        (lambda model: edit_card(model, id="other"), "another model"),
        (lambda model: (model / "model.json").write_text("{"), "model.json is damaged"),
        (lambda model: (model / "model.json").unlink(), "not a SimpleBAD model"),
        (lambda model: (model / "cm.safetensors").unlink(), "cm.safetensors is missing"),
        (lambda model: os.truncate(model / "atlas.safetensors", 5000), "atlas.safetensors is missing or damaged"),
        (lambda model: overwrite_middle(model / "cm.safetensors"), "checksum"),
    ],
)
def test_a_damaged_or_newer_model_gives_one_message(
    a_small_cohort, a_small_model, tmp_path, simplebad, damage, message
):
    damage(shutil.copytree(a_small_model, tmp_path / "model"))
    status, text = simplebad(
        "detect", a_small_cohort / "cohort.csv", "--model", tmp_path / "model", "--out", tmp_path / "out"
    )
    assert status == 2 and message in text and len(text.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_a_model_without_its_private_folder_lacks_only_pm(a_small_cohort, a_small_model, tmp_path):
    model = shutil.copytree(a_small_model, tmp_path / "model")
    record = SimpleBADLib.detect(a_small_cohort / "patient-0", tmp_path / "out", model=model).records["patient-0"]
    assert list(record.scores) == ["bm", "cm", "fused"] and "model.private" in record.skipped["pm"]
    shutil.copytree(private_folder(a_small_model), private_folder(model))
    with pytest.raises(SimpleBADLib.InputError, match="another result"):
        SimpleBADLib.detect(a_small_cohort / "patient-0", tmp_path / "out", model=model)


def test_a_study_with_nothing_in_common_with_the_model_is_refused(demo_folder, a_small_model, tmp_path, simplebad):
    flair = demo_folder / "cohort" / "healthy" / "FLAIR.nii.gz"
    status, text = simplebad("detect", flair, "--model", a_small_model, "--out", tmp_path)
    assert status == 2 and "no sequence in common" in text and str(flair) in text


def test_the_worker_speaks_json_lines(a_small_cohort, a_small_model, tmp_path):
    arguments = [
        "detect",
        a_small_cohort / "patient-0",
        "--model",
        a_small_model,
        "--out",
        tmp_path,
        "--progress",
        "json",
    ]
    root = Path(SimpleBADLib.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-m", "SimpleBADLib", *arguments], cwd=root, text=True)
    events = [from_json_line(line) for line in output.splitlines()]
    assert isinstance(events[0], Started) and None not in events
    assert events[-1] == Progress("Detecting", 3, 3, 0.0)


def test_work_goes_on_on_the_cpu_when_a_gpu_fails(monkeypatch):
    def work(device):
        if device.type == "cuda":
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")
        return device.type

    monkeypatch.setattr(devices, "choose_device", lambda name: torch.device("cuda"))
    notices = []
    assert devices.on_device("auto", work, notices.append) == "cpu"
    assert "Continuing on the CPU" in notices[0].message
