"""Shares the cores among pieces of work. Small operations keep more of them busy side by side than each on all."""

import math
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

MOST_AT_ONCE = 4  # bounds the memory; threads also share one interpreter


def share_cores(cores: int, most_at_once: int) -> tuple[int, int]:
    """How many pieces run at once, and on how many threads each."""
    at_once = cores // math.ceil(cores / most_at_once)
    return at_once, cores // at_once


@contextmanager
def thread_pool(workers: int, threads_each: int) -> Iterator[ThreadPoolExecutor]:
    cores = torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads_each,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # threads that start later take the number that was set last


def side_by_side[Item, Outcome](
    work: Callable[[Item], Outcome], items: Collection[Item], in_turn: bool = False
) -> list[Outcome]:
    """`in_turn` is for work that fills the machine by itself, as on a GPU."""
    at_once, threads = share_cores(torch.get_num_threads(), min(MOST_AT_ONCE, max(len(items), 1)))
    if at_once == 1 or in_turn:
        return [work(item) for item in items]
    with thread_pool(at_once, threads) as pool:
        return list(pool.map(work, items))
