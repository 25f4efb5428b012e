"""`serve`: one command after another in one process, which keeps torch, the template and the last model loaded."""

import gc
import json
import sys
from collections.abc import Callable, Iterable

from ..core.progress import EXIT_INTERRUPTED, EXIT_UNUSABLE, Failure, Finished
from ..model.last_model import forget_model, keeping_last_model
from .loading import load_verb
from .terminal import print_json

_TRAINING_VERBS = ("train", "demo")


def serve(lines: Iterable[bytes], command: Callable[[list[str]], int]) -> None:
    """Each line is a JSON list of arguments. An empty list only loads the engine, and gets no answer.

    An unforeseen exception ends the process, since nothing in it can be trusted afterwards.
    """
    with keeping_last_model():
        for line in filter(bytes.strip, lines):
            arguments = _arguments_on(line)
            if arguments == []:
                load_verb("detect")
                continue
            status = _status_of(command, arguments)
            if status == EXIT_INTERRUPTED:
                raise KeyboardInterrupt
            print_json(Finished(status))
            _release_memory()


def _arguments_on(line: bytes) -> list[str] | None:
    try:
        arguments = json.loads(line)
    except ValueError:
        return None
    return arguments if isinstance(arguments, list) and all(isinstance(each, str) for each in arguments) else None


def _status_of(command: Callable[[list[str]], int], arguments: list[str] | None) -> int:
    if not arguments or arguments[0] == "serve":
        print_json(Failure('Each line must be a JSON list of another verb and its arguments, as in ["info", "model"].'))
        return EXIT_UNUSABLE
    if arguments[0] in _TRAINING_VERBS:
        forget_model()  # they need its memory, and may replace its files
    try:
        return command(arguments)
    except SystemExit as stop:  # argparse has printed its help or its complaint
        return EXIT_UNUSABLE if stop.code else 0


def _release_memory() -> None:
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
