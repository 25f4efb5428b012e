import threading
from types import SimpleNamespace

import pytest
import torch

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.progress import Stage, ignore
from SimpleBADLib.runtime import devices
from SimpleBADLib.runtime.runner import Runner
from SimpleBADLib.runtime.threads import share_cores, side_by_side

CPU = torch.device("cpu")
STUDIES = [SimpleNamespace(id=str(number)) for number in range(6)]
PATIENCE = 30


@pytest.fixture(autouse=True)
def two_cores():
    cores = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(cores)


def outcomes_of(work, studies=STUDIES, device=CPU, read=lambda study: study):
    def finish(study):
        return SimpleNamespace(value=work(study), notices=[])

    job = SimpleNamespace(read=read, finish=finish, image_count=lambda study: 1, fills_the_machine=False)
    outcomes = Runner(device).run(job, {study.id: study for study in studies}, None, Stage(ignore, "", len(studies)))
    return [outcomes.failures.get(study.id) or outcomes.done[study.id].value for study in studies]


def test_a_run_on_a_gpu_leaves_the_callers_settings_as_they_were(monkeypatch):
    def inner(device):
        return devices.on_device("cuda", lambda _: None, ignore) or torch.backends.cudnn.allow_tf32

    monkeypatch.setattr(devices, "choose_device", torch.device)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    assert devices.on_device("cuda", inner, ignore) is False and torch.backends.cudnn.allow_tf32


def test_studies_run_side_by_side_on_a_thread_each_and_come_back_in_order():
    second_done = threading.Event()

    def work(study):
        if study.id == "0":
            assert second_done.wait(PATIENCE)
        if study.id == "1":
            second_done.set()
            raise InputError("unreadable")
        return study.id, torch.get_num_threads()

    first, second, *rest = outcomes_of(work)
    assert [first, *rest] == [(name, 1) for name in "02345"] and str(second) == "unreadable"
    assert torch.get_num_threads() == 2


def test_a_single_study_stays_in_the_callers_thread_with_every_core():
    outcomes = outcomes_of(lambda study: (threading.current_thread(), torch.get_num_threads()), STUDIES[:1])
    assert outcomes == [(threading.current_thread(), 2)]


def test_a_gpu_takes_one_study_at_a_time_while_one_more_is_read():
    change, read, done, computing = threading.Condition(), [], [], threading.Lock()

    def load(study):
        with change:
            read.append(study)
            change.notify_all()

    def work(_):
        assert computing.acquire(blocking=False)
        with change:
            assert change.wait_for(lambda: len(read) >= min(len(done) + 2, len(STUDIES)), PATIENCE)
            in_memory = len(read) - len(done)
            done.append(1)
        computing.release()
        return in_memory

    assert sorted(outcomes_of(work, device=torch.device("cuda"), read=load)) == [1, 2, 2, 2, 2, 2]


def test_a_fault_that_is_not_a_studys_stops_the_run_and_leaves_no_thread():
    def work(study):
        raise OSError("full")

    before = set(threading.enumerate())
    with pytest.raises(OSError, match="full"):
        outcomes_of(work)
    assert set(threading.enumerate()) <= before


def test_cores_are_shared_out_without_excess():
    assert [share_cores(cores, 4) for cores in (1, 2, 4, 6, 16)] == [(1, 1), (2, 1), (4, 1), (3, 2), (4, 4)]
    for cores in range(1, 130):
        at_once, threads = share_cores(cores, 4)
        assert at_once <= 4 and cores - at_once < at_once * threads <= cores


def test_a_study_that_runs_out_of_memory_is_tried_again_alone_and_then_fails_alone():
    tries = []

    def work(study):
        tries.append(study.id)
        if study.id == "1" and tries.count("1") == 1:
            raise MemoryError
        return torch.empty(1 << 50 if study.id == "3" else 1).numel()

    outcomes = outcomes_of(work)
    assert "too little memory" in outcomes.pop(3) and outcomes == [1] * 5


def test_pieces_of_one_study_share_the_cores_and_keep_their_order():
    both = threading.Barrier(2, timeout=PATIENCE)
    assert side_by_side(lambda item: (both.wait() >= 0, item, torch.get_num_threads()), "ab") == [
        (True, "a", 1),
        (True, "b", 1),
    ]
    assert torch.get_num_threads() == 2 and side_by_side(str, []) == []
