"""Locks, the cache, disk space, and names that would lead out of a folder."""

import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

import SimpleBADLib
from SimpleBADLib.cli import main
from SimpleBADLib.core.atomic import LOCK_SUFFIX, new_folder, partial_prefix, replacing_file
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.estimates import TrainingSize
from SimpleBADLib.core.method_kinds import training_cost
from SimpleBADLib.core.model_card import private_folder
from SimpleBADLib.core.progress import Progress
from SimpleBADLib.model import disk_space
from SimpleBADLib.model.cache import Cache
from SimpleBADLib.runtime.locks import sole_writer_of, sweep
from SimpleBADLib.verbs.cache import cache
from SimpleBADLib.verbs.register import Registration


def a_cached_file(store, number, size=1000):
    file = store.aligned / f"{number:024x}.safetensors"
    file.write_bytes(bytes(size))
    os.utime(file, (number, number))
    return file


def test_a_sweep_removes_what_dead_runs_left_and_spares_the_living(tmp_path):
    dead, old, young = (tmp_path / f"{partial_prefix(tmp_path / name)}0" for name in ("dead", "old", "young"))
    for partial in (dead, old, young):
        partial.mkdir()
    (tmp_path / (partial_prefix(tmp_path / "dead") + LOCK_SUFFIX)).touch()
    with sole_writer_of(tmp_path / "living"), new_folder(tmp_path / "living") as living:
        for partial in (old, living):
            os.utime(partial, (0, 0))
        sweep(tmp_path)
    assert set(tmp_path.iterdir()) == {tmp_path / "living", young}


@pytest.mark.parametrize("verb", ["train", "evaluate"])
def test_a_second_run_on_an_output_is_refused(a_small_cohort, tmp_path, simplebad, verb):
    with sole_writer_of(tmp_path / "out"):
        status, text = simplebad(verb, a_small_cohort, "--out", tmp_path / "out")
    assert status == 2 and "Another run is writing" in text and not list(tmp_path.iterdir())


def test_two_detections_into_one_folder_share_the_work(a_test_table, a_small_model, tmp_path):
    events = []

    def detect(_):
        return SimpleBADLib.detect(a_test_table, tmp_path, model=a_small_model, methods="bm", progress=events.append)

    with ThreadPoolExecutor(2) as runs:
        first, second = runs.map(detect, range(2))
    assert first == second and not first.failures and str(events).count("already holds this result") == 2
    assert {path.name for path in tmp_path.iterdir()} == {*first.records, "findings.csv", "studies.csv"}


def test_the_cache_drops_the_files_longest_unused_but_none_that_a_training_needs(tmp_path):
    store = Cache(tmp_path)
    with store.lease() as lease:
        needed = lease.pin(store.aligned / f"{0:024x}.safetensors")
        files = [a_cached_file(store, number) for number in range(4)]
        store.trim(2000)
        assert [file.exists() for file in files] == [True, False, False, True]
        with replacing_file(needed) as partial:
            partial.write_bytes(bytes(7))
            assert cache(tmp_path, clear=True).files == 1
    assert cache(tmp_path).size == 7 and cache(tmp_path, clear=True).size == 0


def test_the_command_shows_and_clears_the_cache_and_spares_the_users_own_files(tmp_path, capsys):
    store = Cache(tmp_path)
    with store.lease():
        a_cached_file(store, 1, 2_000_000)
    (store.aligned / "mine.nii").touch()
    assert main(["cache", "--cache", str(tmp_path)]) == main(["cache", "--cache", str(tmp_path), "--clear"]) == 0
    assert capsys.readouterr().out == f"{tmp_path}: 1 files, 2 MB of 20.0 GB\n{tmp_path}: 0 files, 0 MB of 20.0 GB\n"
    assert [file.name for file in store.aligned.iterdir()] == ["mine.nii"]


def test_a_training_outlasts_a_clearing_and_leaves_a_private_cache_within_its_limit(
    a_small_cohort, a_small_model, tmp_path, monkeypatch
):
    def clear(event):
        if isinstance(event, Progress):
            cache(store.folder, clear=True)

    monkeypatch.setenv("SIMPLEBAD_CACHE_GB", "0.02")
    store = Cache(tmp_path / "cache")
    shutil.copytree(Cache().aligned, store.aligned, ignore=shutil.ignore_patterns(".*"))
    store.aligned.chmod(0o755)
    result = SimpleBADLib.train(a_small_cohort, tmp_path / "model", spacing=2, cache=store.folder, progress=clear)
    assert result.card.cohort.studies == 6 and 0 < store.state().size <= 20_000_000
    if os.name == "posix":
        assert {stat.S_IMODE(part.stat().st_mode) for part in (store.aligned, private_folder(result.folder))} == {0o700}


def test_a_training_that_the_disk_cannot_hold_is_refused_before_any_work(
    a_small_cohort, tmp_path, simplebad, monkeypatch
):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5_000_000))
    status, text = simplebad("train", a_small_cohort, "--out", tmp_path / "model", "--cache", tmp_path / "cache")
    assert status == 2 and "Too little disk space" in text and "5 MB free" in text and "model.private" in text
    assert cache(tmp_path / "cache").files == 0


def test_folders_on_one_disk_add_up_and_those_on_two_do_not(monkeypatch, tmp_path):
    def on_its_disk(path):
        return SimpleNamespace(stat=lambda: SimpleNamespace(st_dev=path.parent.name))

    monkeypatch.setattr(disk_space, "_nearest_existing", on_its_disk)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=3e9))
    disk_space.require_room({tmp_path / "a" / "model": 2e9, tmp_path / "b" / "cache": 2e9})
    with pytest.raises(InputError, match=r"about 4\.0 GB needed, 3\.0 GB free"):
        disk_space.require_room({tmp_path / "a" / "model": 2e9, tmp_path / "a" / "cache": 2e9})


def test_the_estimate_is_near_the_size_of_a_model(a_small_model):
    cost = training_cost(TrainingSize(6, 1, 2), ["bm", "cm", "pm", "fused"])
    for folder, estimate in ((a_small_model, cost.model_bytes), (private_folder(a_small_model), cost.private_bytes)):
        assert sum(file.stat().st_size for file in folder.iterdir()) == pytest.approx(estimate, rel=0.15)


@pytest.mark.parametrize("study_id", ["..", "../beside", "a/b", ".", ""])
def test_an_id_cannot_lead_out_of_the_output(a_test_table, tmp_path, study_id):
    study = replace(SimpleBADLib.inspect(a_test_table)[0], id=study_id)
    job = Registration(None, "torch", tmp_path / "out", True, 2, torch.device("cpu"))
    with pytest.raises(InputError, match="cannot name a folder"):
        job.finish(job.read(study))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "cause"), [({"sequences": ["../T1"]}, "model.json is damaged"), ({"methods": ["../bm"]}, "not known")]
)
def test_a_model_cannot_name_a_file_outside_its_folder(a_test_table, a_small_model, tmp_path, simplebad, change, cause):
    card = shutil.copytree(a_small_model, tmp_path / "model") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    status, text = simplebad("detect", a_test_table, "--model", card.parent, "--out", tmp_path / "out", "--z-maps")
    assert status == 2 and cause in text
