"""Shows progress events to a person at a terminal, or as JSON lines to a program."""

import sys
from typing import Any

from ..core.notices import Notice
from ..core.progress import Epoch, Event, Failure, Progress, to_json_line


def print_json(event: Event) -> None:
    print(to_json_line(event), flush=True)
    if isinstance(event, Failure):
        print(_text(event), file=sys.stderr)


def _text(event: Event) -> str | None:
    match event:
        case Notice():
            return f"Note: {event.message}"
        case Failure(message, study):
            return f"Error: {message}" if study is None else f"Failed: {study}: {message}"
        case Epoch(epoch, _, validation_loss):
            return f"Epoch {epoch}: validation loss {validation_loss:.5f}"
    return None


class Terminal:
    """Everything goes to standard error."""

    def __init__(self, bars: bool) -> None:
        self._bars = bars
        self._bar: Any = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress) and self._bars:
            self._show(event)
        elif text := _text(event):
            if isinstance(event, Failure) and event.study is None:
                self.close()
            (self._bar.write if self._bar is not None else print)(text, file=sys.stderr)

    def _show(self, event: Progress) -> None:
        from tqdm import tqdm

        if self._bar is None or self._bar.desc != event.stage or event.done < self._bar.n:
            self.close()
            layout = "{desc}: {percentage:3.0f}% |{bar}| {n}/{total}, {remaining} left"
            interval = 0.1 if sys.stderr.isatty() else 30  # a log needs few lines
            self._bar = tqdm(
                desc=event.stage, total=event.total, initial=event.done, bar_format=layout, mininterval=interval
            )
        self._bar.update(event.done - self._bar.n)
        if event.done == event.total:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
