"""The one way in which a verb works through its studies: on this machine's cores, or on a Dask cluster."""

import math
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch

from ..alignment.aligned_study import LoadedStudy, load_study
from ..core.errors import InputError
from ..core.progress import Listener, ignore
from ..io.study import Study

T = TypeVar("T")
Outcomes = Generator[tuple[Study, T | InputError], None, None]

# Bounds the memory. Threads also share one interpreter, so further cores go to the threads of each study instead.
_MOST_STUDIES_AT_ONCE = 4
_MOST_IMAGES_AT_ONCE = 12


@dataclass(frozen=True)
class Executor:
    device: torch.device
    engine: str = "torch"
    scheduler: str | None = None  # the address of a Dask cluster
    device_name: str = "auto"  # from which each of its workers chooses its own device
    listener: Listener = ignore

    def map(
        self, work: Callable[[LoadedStudy], T], studies: Sequence[Study], sequences: Sequence[str] | None, out: Path
    ) -> AbstractContextManager[Outcomes[T]]:
        """Reads each study and gives what `work` returns for it, or its InputError, in the studies' order.

        `work` is picklable, safe to call from several threads and to repeat. It writes what is large into `out`, and
        returns little. On a cluster, the devices and models that it holds become the worker's own.
        """
        if self.scheduler:
            from .cluster import on_cluster

            return closing(on_cluster(self.scheduler, self.device_name, work, studies, sequences, out, self.listener))
        alone = self.device.type != "cpu" or self.engine == "ants"  # either fills the machine with one study
        images = len(sequences) if sequences else max((len(study.images) for study in studies), default=1)
        at_once = 1 if alone else min(_MOST_STUDIES_AT_ONCE, max(1, _MOST_IMAGES_AT_ONCE // max(images, 1)))
        return closing(_on_threads(work, studies, sequences, at_once))


def attempt(work: Callable[[LoadedStudy], T], study: Study, sequences: Sequence[str] | None) -> T | InputError:
    try:
        return work(load_study(study, sequences))
    except InputError as error:
        return error


def share_cores(cores: int, most_at_once: int) -> tuple[int, int]:
    """How many studies run at once, and on how many threads each."""
    at_once = cores // math.ceil(cores / most_at_once)
    return at_once, cores // at_once


def _on_threads(
    work: Callable[[LoadedStudy], T], studies: Sequence[Study], sequences: Sequence[str] | None, most_at_once: int
) -> Outcomes[T]:
    if len(studies) <= 1:
        yield from ((study, attempt(work, study, sequences)) for study in studies)
        return
    cores = torch.get_num_threads()
    at_once, threads = share_cores(cores, min(most_at_once, len(studies)))
    turn, stopped = threading.Semaphore(at_once), threading.Event()

    def in_turn(loaded: LoadedStudy) -> T:
        with turn:
            if stopped.is_set():
                raise CancelledError
            return work(loaded)

    # The one thread more reads the next study while the others compute.
    pool = ThreadPoolExecutor(at_once + 1, initializer=torch.set_num_threads, initargs=(threads,))
    try:
        yield from zip(studies, pool.map(lambda study: attempt(in_turn, study, sequences), studies), strict=True)
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # threads that start later take the number that was set last
