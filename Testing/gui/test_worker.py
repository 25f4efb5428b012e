import gc
import os
import signal
import sys
import weakref
from pathlib import Path

import pytest
import slicer

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.gui.scene import nodes
from SimpleBADLib.gui.worker import job, process
from Testing.gui.user import lesion_centre, scratch_files


@pytest.fixture
def folder(demo_folder):
    return demo_folder / "cohort" / "tumour"


def assert_nothing_is_left_of(pid):
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert not list(Path(slicer.app.temporaryPath).iterdir())


def pid_of_a_job(user, folder):
    running = user.logic.inspect(folder)
    assert running.wait()[0]["id"] == "tumour"
    return running.pid


def test_the_worker_starts_with_a_loaded_study_and_serves_the_next_patient_too(reader, demo_folder, folder):
    process.end_idle()
    reader.load(demo_folder / "cohort" / "healthy", ("T2",))
    waiting = process._idle
    reader.run("compute")
    (waiting._temporary / "left by a library.nii").touch()
    with pytest.raises(InputError, match="absent"):
        reader.logic.inspect(folder / "absent").wait()
    reader.load(folder, ("T2", "FLAIR"))
    reader.compute()
    assert reader.colour_at(lesion_centre(folder)) > 0.5
    assert process._idle is waiting and waiting.is_alive() and not scratch_files()


@pytest.mark.parametrize("ending", ["cancel", "cancel at once", "crash", "close the scene", "quit"])
def test_an_ended_run_leaves_no_process_file_or_node(reader, folder, ending):
    reader.load(folder, ("T2",))
    reader.click("compute")
    (running,) = job._running
    assert "T2.nrrd" in [file.name for file in scratch_files()]
    if ending != "cancel at once":
        reader.wait_until(lambda: running.pid)
    if ending == "crash":
        os.kill(running.pid, signal.SIGKILL)
    elif ending == "close the scene":
        slicer.mrmlScene.Clear()
    elif ending == "quit":
        reader.host.announce_quit()
    else:
        reader.click("compute")
    reader.finish("compute")
    assert isinstance(running.error, process.WorkerError if ending == "crash" else job.Cancelled)
    assert_nothing_is_left_of(running.pid)
    assert not [node for node in slicer.util.getNodesByClass("vtkMRMLNode") if nodes.role_of(node)]


@pytest.mark.parametrize("ending", ["time", "close the scene", "quit", "another Python"])
def test_the_idle_worker_ends(user, folder, ending, monkeypatch):
    if ending == "time":
        monkeypatch.setattr(process, "_IDLE_MINUTES", 0.001)
    pid = pid_of_a_job(user, folder)
    if ending == "close the scene":
        slicer.mrmlScene.Clear()
    elif ending == "quit":
        user.host.announce_quit()
    elif ending == "another Python":
        user["python"].setText(sys.executable)
    user.wait_until(lambda: not process._idle, 10)
    assert_nothing_is_left_of(pid)


def test_a_finished_job_is_freed_with_what_it_holds(user, tmp_path):
    finished = user.logic.inspect(tmp_path)
    finished.wait_until_finished()
    finished = weakref.ref(finished)
    gc.collect()
    assert finished() is None


def test_a_worker_that_died_or_has_an_old_environment_is_replaced(user, folder, monkeypatch):
    first = pid_of_a_job(user, folder)
    os.kill(first, signal.SIGKILL)
    user.wait_until(lambda: not process._idle.is_alive(), 10)
    second = pid_of_a_job(user, folder)
    monkeypatch.setenv("SIMPLEBAD_CACHE_GB", "3")
    assert len({first, second, pid_of_a_job(user, folder)}) == 3 and not scratch_files()


def test_a_python_without_the_packages_is_reported_with_its_complaint(user, folder, tmp_path):
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    (tmp_path / "python").chmod(0o755)
    user["python"].setText(str(tmp_path / "python"))
    user.load(folder, ("T2",))
    user.run("compute")
    assert "No module named" in user.reads("computeStatus") and not scratch_files()
