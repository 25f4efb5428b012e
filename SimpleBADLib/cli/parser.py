"""The command line's grammar, from the options in core/options.py."""

import argparse
from dataclasses import fields

from ..core import options
from ..core.version import SOFTWARE

_INPUT = "a study (T1=a.nii.gz FLAIR=b.nrrd, or its folder) or a cohort (a table, or a folder of studies)"
_VERBS: dict[str, tuple[str, str, type[options.Options]]] = {
    "demo": ("run everything on a synthetic cohort", "DIR", options.DemoOptions),
    "inspect": ("list the studies and sequences found, as a cohort table to correct", "TABLE", options.ReadOptions),
    "convert": ("write one study's sequences as NRRD files, without resampling", "DIR", options.ReadOptions),
    "register": ("align studies to the template", "DIR", options.RegisterOptions),
    "train": ("learn what is normal from a cohort", "MODEL", options.TrainOptions),
    "detect": ("map where studies depart from normal, with findings and a report", "DIR", options.DetectOptions),
    "evaluate": ("measure maps against masks and labels, and audit them", "DIR", options.EvaluateOptions),
    "outline": ("grow and describe the outline of a missed lesion", "DIR", options.OutlineOptions),
    "export": ("write reviewed findings as a segmentation, DICOM SEG and report", "DIR", options.ExportOptions),
}


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="simplebad",
        description="Shows where a head MRI departs from normal. For research, not diagnosis.",
        epilog="Exit status: 0 done; 1 some studies failed, and the rest is written; 2 unusable input.",
    )
    whole.add_argument("--version", action="version", version=SOFTWARE)
    verbs = whole.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, (summary, output, declared) in _VERBS.items():
        verb = verbs.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        if name in ("outline", "export"):
            verb.add_argument("result", metavar="RESULT", help="the folder that detect wrote for one study")
        elif name != "demo":
            verb.add_argument("source", nargs="+", metavar="INPUT", help=_INPUT)
        verb.add_argument("--out", required=True, metavar=output, help="where to write; nothing is overwritten")
        for option in reversed(fields(declared)):  # its own before those that it shares
            verb.add_argument(options.flag_of(option.name), **option.metadata["parsing"])
        verb.add_argument("--progress", choices=("bar", "json", "none"), help="json: one event per line of output")
    verbs.add_parser("info", help="describe a model").add_argument("model", metavar="MODEL")
    cache = verbs.add_parser("cache", help="show or clear the cache of aligned studies, which holds patient data")
    cache.add_argument("--cache", metavar="DIR", help="as for train")
    cache.add_argument("--clear", action="store_true", help="remove all that no running training needs")
    serve = verbs.add_parser("serve", help="run commands from standard input, a JSON list a line, and stay loaded")
    serve.set_defaults(progress="json")
    return whole
