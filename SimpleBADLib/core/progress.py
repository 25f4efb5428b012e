"""Progress events, and their form as JSON lines between the worker and the panel."""

import json
import re
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass
from typing import get_args

from .errors import RegistrationError
from .notices import Notice

EXIT_DONE, EXIT_SOME_FAILED, EXIT_UNUSABLE, EXIT_INTERRUPTED = 0, 1, 2, 130


@dataclass(frozen=True)
class Started:
    """The first event of a process. A launcher may stand between the panel and this process id."""

    pid: int


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int
    seconds_left: float | None = None


@dataclass(frozen=True)
class Epoch:
    """One point of the autoencoder's loss curve. Epoch 0 is the untrained network, which has no training loss."""

    epoch: int
    training_loss: float | None
    validation_loss: float


@dataclass(frozen=True)
class Failure:
    """A study of a cohort failed or, with no `study`, the whole command did. `picture` shows a failed registration."""

    message: str
    study: str | None = None
    picture: str | None = None


@dataclass(frozen=True)
class Finished:
    """The last event of each command that `serve` runs, with the exit status that it would have had."""

    status: int


Event = Started | Progress | Notice | Epoch | Failure | Finished
Listener = Callable[[Event], None]

_EVENT_TYPES = {kind.__name__.lower(): kind for kind in get_args(Event)}


def ignore(event: Event) -> None:
    """The listener for callers that want no progress."""


def failure_of(error: Exception, study_id: str | None = None) -> Failure:
    picture = error.picture if isinstance(error, RegistrationError) else None
    # An OSError's text begins with its number, which tells a user nothing.
    return Failure(re.sub(r"^\[\w+ \d+\] ", "", str(error)), study_id, str(picture) if picture else None)


def to_json_line(event: Event) -> str:
    derived = {"message": event.message} if isinstance(event, Notice) else {}
    return json.dumps({"event": type(event).__name__.lower(), **asdict(event), **derived})


def from_json_line(line: str) -> Event | None:
    """The event on a line, or None for other output, such as a launcher's or a library's."""
    try:
        fields = json.loads(line[line.index('{"event"') :])  # a library may have left its line unfinished
        kind = _EVENT_TYPES[fields["event"]]
        return kind(**{name: fields[name] for name in kind.__dataclass_fields__ if name in fields})
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


class Stage:
    """Counts the steps of one stage and reports the time left."""

    def __init__(self, listener: Listener, name: str, total: int, done: int = 0) -> None:
        self._listener, self._name, self._total = listener, name, total
        self._done = self._done_at_start = done
        self._start = time.monotonic()
        listener(Progress(name, done, total))

    def advance(self) -> None:
        self._done += 1
        per_step = (time.monotonic() - self._start) / (self._done - self._done_at_start)
        self._listener(Progress(self._name, self._done, self._total, round(per_step * (self._total - self._done), 1)))


def tracked[T](items: Collection[T], name: str, listener: Listener) -> Iterator[T]:
    stage = Stage(listener, name, len(items))
    for item in items:
        yield item
        stage.advance()


def describe_duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
