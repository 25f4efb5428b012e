"""The command line: the one door to the engine, for people and for the panel's worker."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError
from ..core.progress import (
    EXIT_DONE,
    EXIT_INTERRUPTED,
    EXIT_SOME_FAILED,
    EXIT_UNUSABLE,
    Failure,
    Listener,
    Started,
    failure_of,
)
from .loading import load_verb
from .parser import parser
from .terminal import Terminal, print_json


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(parser().parse_args(argv))
    os.environ.pop("ITK_AUTOLOAD_PATH", None)  # Slicer's ITK plug-ins crash other builds of ITK
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then takes huge pages on Linux: far fewer page faults
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")  # threads that spin for longer stall each other on a busy machine
    verb, style = arguments.pop("verb"), arguments.pop("progress", "bar")
    listener = print_json if style == "json" else Terminal(bars=style == "bar")
    listener(Started(os.getpid()))
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial outputs are removed
    try:
        return _run(verb, arguments, listener, quiet=style == "json")
    except (InputError, OSError) as error:
        listener(failure_of(error))
        return EXIT_UNUSABLE
    except KeyboardInterrupt:
        listener(Failure("Interrupted. The same command resumes the work."))
        return EXIT_INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)


def _run(verb: str, arguments: dict[str, Any], listener: Listener, quiet: bool) -> int:
    if verb == "serve":
        from .serve import serve

        serve(sys.stdin.buffer, main)
        return EXIT_DONE
    if verb == "info":
        from ..verbs.info import describe

        print(describe(arguments["model"]))
        return EXIT_DONE
    if verb == "cache":
        from ..verbs.cache import cache

        print(cache(**arguments))
        return EXIT_DONE
    result = load_verb(verb)(**arguments, progress=listener)
    failed = any(study.problem for study in result) if verb == "inspect" else getattr(result, "failures", None)
    if not quiet:
        print(f"Wrote {result if verb == 'demo' else arguments['out']}", file=sys.stderr)
    return EXIT_SOME_FAILED if failed else EXIT_DONE
