"""What the first release itself wrote opens, detects and exports."""

import numpy as np
import pytest
import SimpleITK as sitk

import SimpleBADLib as sb
from Testing.releases import FORMAT_1, check_out, run_with

PROGRAM = """
from pathlib import Path
import SimpleBADLib
from SimpleBADLib.core.review import Review
from SimpleBADLib.workflows.synthetic import CONDITIONS, make_study

assert SimpleBADLib.__version__ == "0.1.0"
for seed in range(5):
    make_study(seed, sequences=["FLAIR"]).write(Path("normals", str(seed)))
make_study(9, CONDITIONS["tumour"], ["FLAIR", "T1"]).write(Path("patient"))
SimpleBADLib.train("normals", "model", spacing=2, cache="cache")
SimpleBADLib.detect("patient", "result", model="model")
Review(accepted=[1]).save(Path("result"))
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    run_with(check_out(FORMAT_1, tmp_path_factory.mktemp("release")), PROGRAM, folder)
    return folder


def test_its_model_gives_all_its_maps_and_finds_the_tumour(stored):
    then, now = sb.Result.load(stored / "result"), sb.examine(stored / "patient", sb.Model.load(stored / "model"))
    assert list(now.maps) == list(then.maps) == ["bm", "cm", "pm", "fused"]
    for method in ("bm", "cm", "pm"):
        ours, theirs = (sitk.GetArrayFromImage(result.maps[method]) for result in (now, then))
        assert np.abs(ours - theirs).sum() < 0.03 * theirs.sum()
    assert now.findings[0].side == then.findings[0].side == "right"
    assert now.findings[0].volume_ml == pytest.approx(then.findings[0].volume_ml, rel=0.25)
    assert (now.record.scales["fused"].threshold, now.findings[0].healthy_rate) == (5, None)
    assert [name for name, scale in now.record.scales.items() if not scale.calibrated] == ["fused"]
    (notice,) = [notice for notice in now.notices if notice.code == "not_calibrated"]
    assert "Training it again" in notice.text


def test_its_result_exports_with_its_review_and_its_warnings(stored, tmp_path):
    result = sb.Result.load(stored / "result")
    assert "The model has no T1" in " ".join(notice.message for notice in result.notices)
    exported = sb.export(result.save(tmp_path / "copy"), tmp_path / "out")
    assert exported.accepted == result.findings[:1]
    assert "The model has no T1" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_its_result_is_neither_passed_off_as_current_nor_touched(stored):
    before = {file: file.read_bytes() for file in (stored / "result").iterdir()}
    with pytest.raises(sb.InputError, match=r"made by SimpleBAD 0\.1\.0"):
        sb.detect(stored / "patient", stored / "result", model=stored / "model")
    assert {file: file.read_bytes() for file in (stored / "result").iterdir()} == before
