"""Turns scans, cohorts and choices into the worker's command line."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core import options, sequences
from ...core.series_choice import CONTRAST_UNSTATED
from ..scene import exams, volume_files
from ..scene.nodes import Volume
from ..scene.priors import Prior

type PathLike = str | Path
type Scans = Mapping[str, Volume | PathLike]  # by sequence


def absolute(path: PathLike) -> Path:
    """The worker has another working directory."""
    return Path(path).expanduser().absolute()


def as_flags(verb: type[options.Options], out: Path, **choices: Any) -> list[str]:
    return [f"--out={out}", *verb(**choices).as_flags()]


def as_files(scans: Scans, folder: Path) -> dict[str, Path]:
    files = {}
    for name, scan in scans.items():
        if isinstance(scan, str | Path):
            files[name] = absolute(scan)
            continue
        files[name] = folder / f"{sequences.canonical_name(name)}.nrrd"
        folder.mkdir(parents=True, exist_ok=True)
        volume_files.write_as_displayed(scan, files[name])
        exams.write_sidecar(scan, files[name].with_suffix(".json"))
    return files


def as_input(source: Scans | PathLike, scratch: Path) -> list[str]:
    if not isinstance(source, Mapping):
        return [str(absolute(source))]
    return [f"{name}={path}" for name, path in as_files(source, scratch / "study").items()]


def as_prior(prior: Prior | Scans | PathLike | None, scratch: Path) -> list[str] | None:
    """For the option `prior`."""
    if not isinstance(prior, Prior):
        return None if prior is None else as_input(prior, scratch / "prior")
    files = as_files(prior.volumes, scratch / "prior")
    unstated = {CONTRAST_UNSTATED: files["T1"]} if prior.contrast_unstated else {}
    return [*prior.sources, *(f"{name}={file}" for name, file in (files | unstated).items())]


def write_cohort(cohort: Mapping[str, Scans], scratch: Path) -> Path:
    rows = [
        {"id": study, **as_files(scans, scratch / str(index))} for index, (study, scans) in enumerate(cohort.items())
    ]
    table = scratch / "cohort.csv"
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)
    return table
