"""A Dask cluster of two worker processes on loopback."""

import os
import shutil
import socket
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import SimpleBADLib
from SimpleBADLib.model.model import Model
from SimpleBADLib.runtime import cluster

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **local) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


def test_detection_is_that_of_a_local_run_and_each_worker_opens_the_model_once(
    client, a_small_cohort, a_small_model, tmp_path, monkeypatch, voxels_of
):
    def count_openings():
        open_model = Model.__init__
        Model.openings = []
        Model.__init__ = lambda *given: Model.openings.append(1) or open_model(*given)

    client.run(count_openings)
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    for seed in (1, 2, 3):
        shutil.copytree(a_small_cohort / f"patient-{seed}", f"cohort/patient-{seed}")
    model = os.path.relpath(a_small_model)
    remote = SimpleBADLib.detect("cohort", "remote", model=model, scheduler=client.scheduler.address)
    assert set(client.run(lambda: len(Model.openings)).values()) - {0} == {1}
    assert list(remote.records) == [f"patient-{seed}" for seed in (1, 2, 3)]
    local = SimpleBADLib.detect(a_small_cohort / "patient-3", "local", model=model).records["patient-3"]
    assert remote.records["patient-3"].scores == pytest.approx(local.scores, rel=1e-3)
    for name in ("bm", "cm", "pm"):
        ours, theirs = (voxels_of(Path(folder, f"{name}.nii.gz")) for folder in ("local", "remote/patient-3"))
        assert np.abs(ours - theirs).mean() < 1e-3 * ours.mean()


def test_an_evaluation_is_that_of_a_local_run(client, a_test_table, a_small_model, tmp_path):
    evaluate = partial(SimpleBADLib.evaluate, a_test_table, model=a_small_model, methods="bm", draws=1000)
    remote, local = evaluate(tmp_path / "remote", scheduler=client.scheduler.address), evaluate(tmp_path / "local")
    assert remote.record.recipe == local.record.recipe and remote.audit.verdicts == local.audit.verdicts
    for ours, theirs in zip(local.record.studies, remote.record.studies, strict=True):
        assert theirs.scores == pytest.approx(ours.scores, rel=1e-3) and theirs.ap == pytest.approx(ours.ap, rel=1e-3)
    page = (tmp_path / "remote" / "report.html").read_text(encoding="utf-8")
    assert "=1&amp;2" in page and "=1&2" not in page
    assert "\n'=1&2," in (tmp_path / "remote" / "studies.csv").read_text(encoding="utf-8")


def test_a_worker_that_cannot_see_the_output_stops_the_run(tmp_path):
    job = cluster._Order(SimpleBADLib.__version__, tmp_path / "unshared" / "token", "cpu", b"")
    with pytest.raises(SimpleBADLib.InputError, match=r"cannot see .*unshared"):
        cluster._run(job, b"")


def test_training_gives_the_local_model_when_a_worker_dies_while_writing(
    client, a_small_cohort, a_small_model, tmp_path
):
    def die_on_the_first_write(witness):
        from SimpleBADLib.io import tensor_files

        def save_file(tensors, path, metadata):
            path.write_text("half")
            witness.touch()
            os._exit(1)

        tensor_files.save_file = save_file

    client.run(die_on_the_first_write, tmp_path / "died", workers=[min(client.nthreads())])
    options = {"spacing": 2, "cache": tmp_path / "cache", "scheduler": client.scheduler.address}
    result = SimpleBADLib.train(a_small_cohort, tmp_path / "model", **options)
    assert (tmp_path / "died").exists() and not list(tmp_path.rglob(".*"))
    assert result.failures == {} and result.card.id == SimpleBADLib.info(a_small_model).id
    ours, theirs = (load_file(folder / "atlas.safetensors") for folder in (a_small_model, result.folder))
    torch.testing.assert_close(theirs, ours, equal_nan=True, atol=5e-3, rtol=0)


def test_a_scheduler_that_does_not_answer_or_a_missing_dask_gives_one_message(
    a_test_table, tmp_path, simplebad, monkeypatch
):
    monkeypatch.setattr(cluster, "_CONNECTION_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        command = ("register", a_test_table, "--out", tmp_path / "out", "--scheduler", address)
        status, text = simplebad(*command)
        assert status == 2 and f"{address} does not answer" in text
        monkeypatch.setitem(sys.modules, "distributed", None)
        status, text = simplebad(*command)
        assert status == 2 and "simplebad[dask]" in text
    assert not (tmp_path / "out").exists()
