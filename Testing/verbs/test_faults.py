"""Runs that are killed or run out of disk, each in a process of its own."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.numpy import load_file

import SimpleBADLib

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has loaded torch")


@pytest.fixture(scope="module")
def run_apart():
    command = [sys.executable, Path(__file__).with_name("doomed_runs.py")]
    environment = os.environ | {"OMP_WAIT_POLICY": "passive", "PYTHONPATH": str(Path(SimpleBADLib.__file__).parents[1])}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as runs:

        def run(*arguments, kill_at=None, largest_file=None):
            request = {"arguments": list(map(str, arguments)), "kill_at": kill_at, "largest_file": largest_file}
            print(json.dumps(request), file=runs.stdin, flush=True)
            return SimpleNamespace(**json.loads(runs.stdout.readline()))

        yield run


@pytest.fixture
def command_for(a_small_cohort, a_small_model, a_test_table):
    def command(verb, folder):
        options = {
            "train": (a_small_cohort, "--spacing", 2, "--methods", "bm,pm", "--cache", folder / "cache"),
            "detect": (a_test_table, "--model", a_small_model),
            "register": (a_test_table, "--spacing", 2),
            "evaluate": (a_test_table, "--model", a_small_model, "--methods", "bm", "--draws", 1000),
        }
        return verb, *options[verb], "--out", folder / "out"

    return command


def content_of(folder):
    """Hidden files included. safetensors writes its metadata in any order, so only its arrays count."""
    return {
        file.relative_to(folder): (
            {name: array.tobytes() for name, array in load_file(file).items()}
            if file.suffix == ".safetensors"
            else file.is_file() and file.read_bytes()
        )
        for file in folder.rglob("*")
    }


def finished_files(folder):
    files = (file for file in folder.glob("out*/**/*") if "/." not in str(file.relative_to(folder)))
    return {file: file.stat().st_mtime_ns for file in files if file.is_file()}


@pytest.mark.parametrize("verb", ["train", "detect", "evaluate"])
def test_after_kills_at_random_moments_a_rerun_gives_the_uninterrupted_result_and_no_run_uses_the_network(
    run_apart, command_for, tmp_path, verb
):
    whole = run_apart(*command_for(verb, tmp_path / "whole"))
    assert whole.status == 0 and whole.sockets == [], whole.text
    expected, folder, earlier = content_of(tmp_path / "whole"), tmp_path / "killed", {}
    moments = random.Random(f"{verb} 0")
    statuses = []
    for _ in range(2):
        statuses.append(run_apart(*command_for(verb, folder), kill_at=moments.randint(1, whole.changes)).status)
        assert earlier.items() <= finished_files(folder).items()
        earlier = finished_files(folder)
    assert -signal.SIGKILL in statuses and set(statuses) <= {0, -signal.SIGKILL}

    rerun = run_apart(*command_for(verb, folder))
    assert rerun.status == 0, rerun.text
    assert earlier.items() <= finished_files(folder).items()
    found = content_of(folder)
    assert found.keys() == expected.keys()
    assert [name for name in found if found[name] != expected[name]] == []


@pytest.mark.parametrize(("verb", "largest_file"), [("register", 100_000), ("detect", 100), ("train", 100_000)])
def test_a_full_disk_gives_a_message_and_nothing_half_written(run_apart, command_for, tmp_path, verb, largest_file):
    run = run_apart(*command_for(verb, tmp_path), largest_file=largest_file)
    assert run.status == 2 and "Traceback" not in run.text
    assert f"Error: {tmp_path}" in run.text and "the disk is full" in run.text
    assert [file for file in tmp_path.rglob("*") if file.is_file() and file.stat().st_size] == []
