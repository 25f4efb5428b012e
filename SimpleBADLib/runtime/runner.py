"""The one way in which a verb works through a cohort. It resumes, isolates failures and reports progress."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ..core.errors import InputError, OutOfMemoryError
from ..core.progress import Listener, Stage, failure_of, ignore
from .cluster import on_cluster
from .job import Job, attempt
from .threads import MOST_AT_ONCE, share_cores, thread_pool

_MOST_IMAGES_AT_ONCE = 12  # bounds the memory


@dataclass
class Outcomes:
    """By id, in the cohort's order."""

    done: dict[str, Any] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Runner:
    device: torch.device
    scheduler: str | None = None  # the address of a Dask cluster
    device_name: str = "auto"  # from which each of its workers chooses its own device
    listener: Listener = ignore
    is_cohort: bool = True  # or else the failure of its one study is raised

    def run(
        self,
        job: Job,
        studies: Mapping[str, Any],
        shared: Path,
        stage: Stage,
        objection: Callable[[Any], InputError | None] = lambda outcome: None,
    ) -> Outcomes:
        """`shared` is a folder that a cluster must see. `objection` sees each outcome in turn, and may fail it."""
        outcomes = Outcomes()
        with closing(self._each(job, studies, shared)) as each:
            for study_id, outcome in zip(studies, each, strict=True):
                error = outcome if isinstance(outcome, InputError) else objection(outcome)
                if error and not self.is_cohort:
                    raise error
                if error:
                    outcomes.failures[study_id] = str(error)
                    self.listener(failure_of(error, study_id))
                else:
                    outcomes.done[study_id] = outcome
                    for notice in outcome.notices:
                        self.listener(replace(notice, study=study_id) if self.is_cohort else notice)
                stage.advance()
        return outcomes

    def _each(self, job: Job, studies: Mapping[str, Any], shared: Path) -> Generator[Any, None, None]:
        if self.scheduler:
            return on_cluster(self.scheduler, self.device_name, job, studies, shared, self.listener)
        images = max([1, *map(job.image_count, studies.values())])
        alone = self.device.type != "cpu" or job.fills_the_machine
        at_once = 1 if alone else min(MOST_AT_ONCE, max(1, _MOST_IMAGES_AT_ONCE // images))
        return _within_memory(job, list(studies.values()), at_once)


def _within_memory(job: Job, studies: list[Any], at_once: int) -> Generator[Any, None, None]:
    """A study that runs out of memory is tried again alone, since another may have taken it."""
    with closing(_on_threads(job, studies, at_once)) as outcomes:
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, OutOfMemoryError) and len(studies) > 1:
                outcomes.close()
                yield attempt(job.read, job.finish, studies[index])
                yield from _within_memory(job, studies[index + 1 :], at_once)
                return
            yield outcome


def _on_threads(job: Job, studies: Sequence[Any], most_at_once: int) -> Generator[Any, None, None]:
    if len(studies) <= 1:
        yield from (attempt(job.read, job.finish, study) for study in studies)
        return
    at_once, threads = share_cores(torch.get_num_threads(), min(most_at_once, len(studies)))
    # One more study is read while the others compute. A thread keeps the memory that it has freed, so those that
    # compute are always the same.
    with thread_pool(at_once + 1, threads) as readers, thread_pool(at_once, threads) as computers:

        def in_turn(inputs: Any) -> Any:
            return computers.submit(job.finish, inputs).result()

        yield from readers.map(lambda study: attempt(job.read, in_turn, study), studies)
