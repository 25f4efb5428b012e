"""Each verb by command line, library and panel, cold and warm, with its stages and its memory.

It measures as much as fits into nine minutes. For all of it, run `python -m Testing.benchmarks.waiting --minutes 30`.
"""

import argparse
import tempfile
import time
from pathlib import Path

from SimpleBADLib.core.options import MIN_TRAINING_STUDIES
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study

from .clinical_cohort import write_cohort
from .doors import Work, by_command_line, by_library, by_panel
from .timing import table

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


def run(data, minutes=9.0, sizes=(PAPER, SMALL)):
    deadline = time.monotonic() + 60 * minutes - _SPARE_SECONDS
    with tempfile.TemporaryDirectory() as temporary:
        timings = Timings(Path(temporary), sizes)
        timings.keep_to(deadline)
        for case in timings.cases():
            timings.of(*case)
    every = [(size, verb, door) for size, works in timings.works.items() for verb in works for door in doors_of(verb)]
    rows = [
        (*case, name, own.seconds, own.peak_gb, own.summary)
        for case in every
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
    parser.add_argument("--minutes", type=float, default=9)
    parser.add_argument("--sizes", nargs="+", choices=(PAPER, SMALL), default=(PAPER, SMALL))
    chosen = parser.parse_args()
    run(None, chosen.minutes, chosen.sizes)
