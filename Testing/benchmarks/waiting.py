"""What users wait for: each verb by command line, library and panel, cold and warm, beside ANTs and `import torch`.

The targets are measured first, and then as much of the rest as fits into nine minutes. For all of it, run
`python -m Testing.benchmarks.waiting DATA --minutes 30`.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import torch

import SimpleBADLib
from SimpleBADLib import pipeline
from SimpleBADLib.alignment import ants_engine
from SimpleBADLib.alignment.aligned_study import load_study
from SimpleBADLib.alignment.registration import register_study
from SimpleBADLib.core.options import MIN_TRAINING_STUDIES
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.methods.fused.method import Fused
from SimpleBADLib.result import assembly

from .clinical_cohort import write_cohort
from .doors import Work, by_command_line, by_library, by_panel
from .observing import WHOLE, observe
from .timing import table, timed

SMALL, PAPER = "small", "paper"
METHODS = "bm,cm,fused"
_PANEL_VERBS = ("inspect", "train", "detect", "export", "evaluate", "demo")
_GUESSED_SECONDS = {SMALL: 20, PAPER: 60}  # for work that has not been timed yet
_SPARE_SECONDS = 20


def write_small_cohort(folder):
    """Two sequences at 2 mm, laid out like the clinical cohort."""
    cases = {f"training/healthy{number}": "healthy" for number in range(MIN_TRAINING_STUDIES)}
    cases |= {f"patients/{name}": name for name in ("tumour", "metastases")}
    for seed, (name, condition) in enumerate(cases.items()):
        make_study(seed, CONDITIONS[condition], ("T2", "FLAIR")).write(folder / name)


def works_in(folder, size):
    """By verb, each after those whose output it needs. The command line writes into `folder / verb`."""
    patient, model, scans = folder / "patients" / "tumour", folder / "train", folder / "convert"
    spacing = {"spacing": 2 if size == SMALL else 1}
    works = [
        Work("train", folder / "training", {"methods": METHODS} | spacing),
        Work("convert", patient),
        Work("detect", patient, {"model": model, "methods": METHODS}, scans),
        Work("info", model),
        Work("inspect", folder / "training"),
        Work("register", patient, spacing),
        Work("export", folder / "detect", {"accept": "all"}, scans),
        Work("evaluate", folder / "patients", {"model": model}),
    ]
    if size == SMALL:
        works += [Work("cache", None), Work("demo", None, {"methods": METHODS, "studies": MIN_TRAINING_STUDIES})]
    return {work.verb: work for work in works}


class Timings:
    """Runs each work once at most, and after `keep_to` only if it should end in time."""

    def __init__(self, folder, sizes):
        self._folder, self._deadline = folder, float("inf")
        self.works = {size: works_in(folder / size, size) for size in sizes}
        self.spans = {}  # by size, verb and door, and then by name

    def keep_to(self, deadline):
        self._deadline = deadline

    def of(self, size, verb, door):
        """None if there is no time for it."""
        if (size, verb, door) not in self.spans and self._has_time_for(size, verb, door):
            work, folder = self.works[size][verb], self._folder / size
            if not (folder / "training").exists():
                (write_small_cohort if size == SMALL else write_cohort)(folder)
            if door == "CLI":
                self.spans[size, verb, door] = {"cold": by_command_line(work, folder / verb)}
            else:
                self.spans[size, verb, door] = (by_library if door == "library" else by_panel)(work)
        return self.spans.get((size, verb, door))

    def _has_time_for(self, size, verb, door):
        work, folder = self.works[size][verb], self._folder / size
        made_by_others = {work.source, work.scans, work.options.get("model")} & {
            folder / name for name in self.works[size]
        }
        if not all(path.exists() for path in made_by_others):
            return False
        once = self.spans.get((size, verb, "CLI"))
        runs = 1 if door == "CLI" else 3 if (verb, door) == ("detect", "panel") else 2
        seconds = runs * (once["cold"].seconds if once else _GUESSED_SECONDS[size])
        return time.monotonic() + seconds < self._deadline

    def cases(self):
        """The command line comes first, as the others need its outputs and its times."""
        every = [(size, verb) for size, works in self.works.items() for verb in works]
        yield from ((size, verb, "CLI") for size, verb in every)
        timed_once = [case for case in every if (*case, "CLI") in self.spans]
        for size, verb in sorted(timed_once, key=lambda case: self.spans[*case, "CLI"]["cold"].seconds):
            yield from ((size, verb, door) for door in doors_of(verb)[1:])


def doors_of(verb):
    return ("CLI", "library", "panel") if verb in _PANEL_VERBS else ("CLI", "library")


@contextmanager
def clocked(*functions):
    """The seconds of each call to the functions, which are given as their owner and name."""
    times = []

    def clocking(function):
        def call(*arguments, **keywords):
            seconds, result = timed(lambda: function(*arguments, **keywords))
            times.append(seconds)
            return result

        return call

    with ExitStack() as patches:
        for owner, name in functions:
            patches.enter_context(mock.patch.object(owner, name, clocking(getattr(owner, name))))
        yield times


def seconds_of_ants(study):
    """Its registrations alone, without reading the study or checking them."""
    with clocked((ants_engine, "solve")) as times:
        register_study(load_study(SimpleBADLib.inspect(study)[0]).scans, "ants", torch.device("cpu"))
    return sum(times)


def seconds_of_fused_and_registration(work):
    """In the second of two runs. Fused counts from the aligned images to the written findings and report."""
    for _ in range(2):
        parts = (Fused, "score"), (pipeline, "find"), (assembly, "study_report")
        with clocked(*parts) as fused, clocked((pipeline, "align")) as aligning, tempfile.TemporaryDirectory() as out:
            SimpleBADLib.detect(work.source, out, **work.options)
    return sum(fused), sum(aligning)


def targets(timings, size, raw, ants, out):
    """Rows of the work, its seconds, the peer, its seconds, the ratio and the target."""
    for verb in ("train", "convert"):
        timings.of(size, verb, "CLI")
    whole, panel = timings.of(size, "detect", "CLI")["cold"].seconds, timings.of(size, "detect", "panel")
    without_model = timings.spans["raw", "detect", "CLI"] = {"cold": by_command_line(Work("detect", raw), out)}
    import_torch = min(observe("-c", "import torch")[WHOLE].seconds for _ in range(2))

    def share(work, seconds, peer, its_seconds, target):
        return work, seconds, peer, its_seconds, f"{seconds / its_seconds:.2f}x its time", target

    for name, seconds in (("first patient", "cold"), ("first patient, loaded a moment before", "ready")):
        yield share(f"Click to overlay, {name}", panel[seconds].seconds, "CLI", whole, "≤ 1.1x")
    yield share("Click to overlay, second patient", panel["warm"].seconds, "CLI", whole, "< 1x")
    for name in ("method", "sequence", "threshold"):
        yield share(f"Ten switches of {name}", panel[name].seconds, "ten redraws", panel["redraw"].seconds, "≤ 2x")
    redraws = panel["redraw with findings"].seconds
    for name, work in (("finding", "Ten steps to the next of 50 findings"), ("sensitivity", "Ten moves of the slider")):
        yield share(work, panel[name].seconds, "ten redraws", redraws, "≤ 2x")
    yield share("One click to add a lesion", panel["adding"].seconds, "a redraw", redraws / 10, "≤ 5x")
    yield share(
        "Next study", panel["next study"].seconds, "loading its scans", panel["loading scans"].seconds, "≤ 1.5x"
    )
    for name, seconds in (
        ("simplebad --help", by_command_line(Work("--help", None), None).seconds),
        ("simplebad info", timings.of(size, "info", "CLI")["cold"].seconds),
        ("Opening the panel", panel["importing"].seconds + panel["opening"].seconds),
    ):
        yield share(name, seconds, "import torch", import_torch, "< 1x")
    fused, aligning = seconds_of_fused_and_registration(timings.works[size]["detect"])
    yield share("Fused, its findings and the report", fused, "the study's registration", aligning, "≤ 2x")
    for name, study, seconds, target in (
        ("Files to BM, CM, fused, findings and report", timings.works[size]["detect"].source, whole, "≥ 15x"),
        ("A raw study with no model", raw, without_model["cold"].seconds, "≥ 12x"),
    ):
        peer = seconds_of_ants(study) if ants else None
        yield name, seconds, "ANTs", peer or "not run", f"{peer / seconds:.1f}x faster" if peer else "", target


def run(data, minutes=9.0, sizes=(PAPER, SMALL), ants=True):
    deadline = time.monotonic() + 60 * minutes - _SPARE_SECONDS
    with tempfile.TemporaryDirectory() as temporary:
        timings = Timings(Path(temporary), sizes)
        rows = list(targets(timings, sizes[0], data / "native" / "patient01", ants, Path(temporary, "raw")))
        table(f"Waiting, at the {sizes[0]} size", ("work", "s", "beside", "its s", "ratio", "target"), rows)
        timings.keep_to(deadline)
        for case in timings.cases():
            timings.of(*case)
    every = [(size, verb, door) for size, works in timings.works.items() for verb in works for door in doors_of(verb)]
    rows = [
        (*case, name, own.seconds, own.peak_gb, own.summary)
        for case in [*every, ("raw", "detect", "CLI")]
        for name, own in timings.spans.get(case, {}).items()
        if name in ("cold", "ready", "warm")
    ]
    table(
        "Every verb (limit: 4 GB; the panel's peak includes the test host)",
        ("input", "verb", "through", "start", "s", "peak GB", "stages, s"),
        rows,
    )
    if left_out := [" ".join(case) for case in every if case not in timings.spans]:
        print(f"\nNot run within {minutes:g} minutes: {', '.join(left_out)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds native/")
    parser.add_argument("--minutes", type=float, default=9)
    parser.add_argument("--sizes", nargs="+", choices=(PAPER, SMALL), default=(PAPER, SMALL))
    parser.add_argument("--without-ants", action="store_true")
    chosen = parser.parse_args()
    run(chosen.data.resolve(), chosen.minutes, chosen.sizes, not chosen.without_ants)
