"""What users wait for, against its targets. Each figure is the median of interleaved repeats, and ANTs runs once."""

import argparse
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

import torch

import SimpleBADLib
from SimpleBADLib.alignment import ants_engine
from SimpleBADLib.alignment.aligned_study import load_study
from SimpleBADLib.alignment.registration import register_study

from .clinical_cohort import write_cohort
from .dicom_export import write_export
from .doors import Work, by_command_line, by_panel
from .timing import table, timed

METHODS = "bm,cm,fused"
_STEPS = 10  # of each kind, in the panel

# The work, its key, what it is compared with, that one's key, and the most that their ratio may be.
RATIOS = [
    ("The paper's size as DICOM among ten unused series", "dicom", "the same as NIfTI", "paper", 1.3),
    ("`evaluate` on `clinical-ms`", "evaluate", "`detect`", "detect", 1.5),
    ("`follow-up/patient01` with its prior", "pair", "without it", "single", 2.2),
    ("`follow-up/P14`, at 1 mm, with its prior", "fine pair", "without it", "fine single", 2.2),
    ("The panel's first patient, clicked at once", "cold", "the command line", "paper", 1.1),
    ("Its second patient", "warm", "the command line", "paper", 1),
    ("Ten steps to the next of 50 findings", "finding", "ten redraws", "redraw with findings", 2),
    ("Ten moves of the sensitivity slider", "sensitivity", "ten redraws", "redraw with findings", 2),
    ("One click to add a lesion", "adding", "a redraw", "one redraw", 5),
    ("The next study of a worklist", "next study", "loading its scans", "loading scans", 1.5),
]


def seconds_of_ants(study):
    """Its registrations alone, without reading the study or checking them."""
    times, solve = [], ants_engine.solve

    def clocked(*arguments):
        seconds, transform = timed(lambda: solve(*arguments))
        times.append(seconds)
        return transform

    with mock.patch.object(ants_engine, "solve", clocked):
        register_study(load_study(SimpleBADLib.inspect(study)[0]).scans, "ants", torch.device("cpu"))
    return sum(times)


def prepare(data, folder):
    """The commands that are timed, by key; those that run once for their memory; and the panel's work."""
    training, (patient, other) = write_cohort(folder)
    model = {"model": folder / "model", "methods": METHODS}
    by_command_line(Work("train", training, {"methods": METHODS}), folder / "model")
    by_command_line(Work("convert", patient), folder / "scans")
    dicom = write_export(patient, folder / "dicom", data / "formats" / "transfer-syntaxes" / "1.dcm")
    cohort = data / "clinical-ms" / "train.csv"
    exams, visits = data / "follow-up" / "patient01", data / "follow-up" / "P14"
    repeated = {
        "paper": Work("detect", patient, model),
        "dicom": Work("detect", dicom, model),
        "raw": Work("detect", data / "native" / "patient01"),
        "detect": Work("detect", cohort),
        "evaluate": Work("evaluate", cohort),
        "single": Work("detect", exams / "current"),
        "pair": Work("detect", exams / "current", {"prior": exams / "prior"}),
        "fine single": Work("detect", visits / "visit2"),
        "fine pair": Work("detect", visits / "visit2", {"prior": visits / "visit1"}),
    }
    once = {
        "`detect` with a prior": Work("detect", patient, model | {"prior": shutil.copytree(patient, folder / "prior")}),
        "`evaluate`": Work("evaluate", other.parent, model),
    }
    return repeated, once, Work("detect", patient, model, folder / "scans")


def run(data, repeats=5, ants=True):
    with tempfile.TemporaryDirectory() as temporary:
        folder, spans = Path(temporary), defaultdict(list)
        repeated, once, in_panel = prepare(data, folder)

        def command(work):
            span = by_command_line(work, folder / "out")
            shutil.rmtree(folder / "out")
            return span

        for _ in range(repeats):
            for key, work in repeated.items():
                spans[key].append(command(work))
            for key, span in by_panel(in_panel).items():
                spans[key].append(span)
        seconds = {key: statistics.median(span.seconds for span in runs) for key, runs in spans.items()}
        seconds["one redraw"] = seconds["redraw with findings"] / _STEPS
        rows = [
            (work, seconds[key], peer, seconds[its_key], seconds[key] / seconds[its_key], f"≤ {most}")
            for work, key, peer, its_key, most in RATIOS
        ]
        table(f"Waiting, median of {repeats}", ("work", "s", "beside", "its s", "ratio", "target"), rows)
        peaks = [("`detect`", max(span.peak_gb for span in spans["paper"]))]
        peaks += [(name, command(work).peak_gb) for name, work in once.items()]
        table("Peak memory at the paper's size (target: under 4 GB)", ("work", "GB"), peaks)
        for key in ("paper", "raw"):
            print(f"\n{key}, {seconds[key]:.2f} s: {spans[key][-1].summary}", flush=True)
        rows = []
        for key, work, target in (("paper", "The paper's size", 30), ("raw", "`native/patient01`, no model", 20)):
            peer = seconds_of_ants(repeated[key].source) if ants else float("nan")
            rows.append((work, seconds[key], peer, peer / seconds[key], f"≥ {target}"))
        table(
            "The whole process, against ANTs' registrations", ("work", "s", "ANTs, s", "times faster", "target"), rows
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--without-ants", action="store_true")
    chosen = parser.parse_args()
    run(chosen.data.resolve(), chosen.repeats, not chosen.without_ants)
