"""The ANTs engine. antspyx has no build for the latest Python, so these run on Slicer's."""

import shutil
from pathlib import Path

import pytest

import SimpleBADLib as sb
from SimpleBADLib.alignment import ants_engine
from SimpleBADLib.alignment.problem import Problem
from SimpleBADLib.alignment.pyramid import Pyramid
from SimpleBADLib.alignment.template import model_grid
from SimpleBADLib.datasets.synthetic import make_study
from SimpleBADLib.io.scans import as_scan
from Testing.alignment.test_registration import CPU, distance

pytest.importorskip("ants")


def test_it_recovers_a_rigid_move():
    head = make_study(1, sequences=("T1", "T2"))
    reference, moving = (Pyramid(as_scan(*head.images[name], Path(name)), CPU) for name in ("T2", "T1"))
    rigid = ants_engine.solve(Problem.to_reference(moving, reference, head.transforms["T2"]), "T1", False)
    assert distance(rigid @ head.transforms["T2"], head.transforms["T1"]) < 0.7


def test_a_model_is_detected_with_the_engine_that_trained_it(
    a_test_table, a_small_model, tmp_path, simplebad, monkeypatch
):
    monkeypatch.setattr(ants_engine, "model_grid", lambda spacing: model_grid(2))  # for an eighth of the time
    card = shutil.copytree(a_small_model, tmp_path / "model") / "model.json"
    card.write_text(card.read_text().replace('"engine": "torch"', '"engine": "ants"'))
    t1 = sb.inspect(a_test_table)[0].images["T1"]
    assert simplebad("detect", t1, "--model", card.parent, "--out", tmp_path / "out")[0] == 0
    result = sb.Result.load(tmp_path / "out")
    assert result.record.engine == "ants" and result.findings[0].side == "right"
