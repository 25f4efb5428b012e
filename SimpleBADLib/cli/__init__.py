"""The command line: the one door to the engine, for people and for the panel's worker."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from ..core import options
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
from ..core.version import VERSION
from .loading import load_verb
from .terminal import Terminal, print_json

# Each option is a keyword of the library's function. Those not given keep that function's defaults.
_OPTIONS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL", "help": "a folder written by train (default: none, for the fused map alone)"},
    "methods": {"metavar": "LIST", "help": f"some of {','.join(options.METHOD_TITLES)}"},
    "spacing": {"type": int, "choices": options.SPACINGS, "help": "voxel size in mm (default: 1)"},
    "region": {"choices": options.REGIONS, "help": "default: brain for skull-stripped scans, or else head"},
    "sequences": {"metavar": "LIST", "help": "such as T1,FLAIR (default: those that half of the studies have)"},
    "epochs": {"type": int, "metavar": "N", "help": "the most that the autoencoder trains"},
    "projection": {"choices": options.PROJECTIONS, "help": "the form of PM (default: published)"},
    "cache": {"metavar": "DIR", "help": "for aligned studies (default: $SIMPLEBAD_CACHE, or the user's cache folder)"},
    "space": {"choices": options.SPACES, "help": "the grid of the maps (default: patient)"},
    "z-maps": {"action": "store_true", "help": "also write each sequence's signed z-map"},
    "normal-ranges": {"action": "store_true", "help": "also write each sequence's normal range, for the panel"},
    "start": {"metavar": "FILE", "help": "a rough ITK transform from the template to the reference sequence"},
    "studies": {"type": int, "metavar": "N", "help": "the size of the training cohort"},
    "maps": {"action": "append", "metavar": "NAME=DIR", "help": "adds a row for your own maps, DIR/ID.nii.gz"},
    "labels": {"metavar": "LIST", "help": "the masks' labels that are lesion, by number or name (default: all)"},
    "label-file": {"metavar": "FILE", "help": "ITK-SNAP's label descriptions, which name the labels"},
    "draws": {"type": int, "metavar": "N", "help": "of the bootstrap (default: 100000)"},
    "seed": {"type": int, "metavar": "N", "help": "of the bootstrap"},
    "accept": {"metavar": "LIST", "help": "the findings to export, by number (default: those accepted in the panel)"},
    "dicom": {"metavar": "PATH", "help": "the series that the SEG refers to (default: the one that was examined)"},
    "identify": {"action": "store_true", "help": "name the study and its files in the report"},
    "assign": {"action": "append", "metavar": "NAME=SEQUENCE", "help": "corrects a series' sequence in every study"},
    "engine": {"choices": options.ENGINES, "help": "for registration (default: torch)"},
    "device": {"help": "auto (default), cpu, cuda or cuda:N"},
    "scheduler": {"metavar": "ADDRESS", "help": "of a Dask cluster that takes the studies (default: this machine)"},
}
_VERBS = {
    "demo": ("run everything on a synthetic cohort", "DIR", "methods studies epochs device"),
    "inspect": ("list the studies and sequences found, as a cohort table to correct", "TABLE", "assign"),
    "convert": ("write one study's sequences as NRRD files, without resampling", "DIR", ""),
    "register": ("align studies to the template", "DIR", "spacing start engine device scheduler"),
    "train": (
        f"learn what is normal from a cohort (default methods: {','.join(options.DEFAULT_METHODS)})",
        "MODEL",
        "methods spacing region sequences epochs projection cache engine device scheduler",
    ),
    "detect": (
        "map where studies depart from normal, with findings and a report",
        "DIR",
        "model methods spacing space z-maps normal-ranges identify start engine device scheduler",
    ),
    "evaluate": (
        "measure maps against masks and labels, and audit them for confounders",
        "DIR",
        "model methods maps labels label-file region spacing draws seed engine device scheduler",
    ),
    "export": ("write reviewed findings as a segmentation, DICOM SEG and report", "DIR", "accept dicom identify"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="simplebad",
        description="Shows where a head MRI departs from normal. For research, not diagnosis.",
        epilog="Exit status: 0 done; 1 some studies failed, and the rest is written; 2 unusable input.",
    )
    parser.add_argument("--version", action="version", version=f"SimpleBAD {VERSION}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, (summary, output, keywords) in _VERBS.items():
        verb = verbs.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        if name == "export":
            verb.add_argument("result", metavar="RESULT", help="the folder that detect wrote for one study")
        elif name != "demo":
            inputs = "a study (T1=a.nii.gz FLAIR=b.nrrd, or its folder) or a cohort (a table, or a folder of studies)"
            verb.add_argument("source", nargs="+", metavar="INPUT", help=inputs)
        verb.add_argument("--out", required=True, metavar=output, help="where to write; nothing is overwritten")
        for keyword in keywords.split():
            verb.add_argument(f"--{keyword}", **_OPTIONS[keyword])
        verb.add_argument("--progress", choices=("bar", "json", "none"), help="json: one event per line of output")
    verbs.add_parser("info", help="describe a model").add_argument("model", metavar="MODEL")
    cache = verbs.add_parser("cache", help="show or clear the cache of aligned studies, which holds patient data")
    cache.add_argument("--cache", **_OPTIONS["cache"])
    cache.add_argument("--clear", action="store_true", help="remove all that no running training needs")
    serve = verbs.add_parser("serve", help="run commands from standard input, a JSON list a line, and stay loaded")
    serve.set_defaults(progress="json")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(argv))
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

        print(cache(arguments["cache"], clear=arguments["clear"]))
        return EXIT_DONE
    result = load_verb(verb)(**arguments, progress=listener)
    failed = any(study.problem for study in result) if verb == "inspect" else getattr(result, "failures", None)
    if not quiet:
        print(f"Wrote {result if verb == 'demo' else arguments['out']}", file=sys.stderr)
    return EXIT_SOME_FAILED if failed else EXIT_DONE
