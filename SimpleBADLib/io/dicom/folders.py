"""DICOM studies, told apart by their headers wherever their files lie."""

import os
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import InputError
from ...core.progress import Listener, ignore, tracked
from ...core.series import Series
from ...core.series_choice import Corrections, choose
from ..cohorts.found import Found, listing
from ..exam_facts import patient_in, short_hash
from ..sources import source_in, split_source
from .description import covariates_of, describe
from .headers import text_of
from .series import Stack, read_stacks, sources_of, stacks_at


@dataclass(frozen=True)
class _Entry:
    """All that is kept of a stack, so that a cohort's headers need not fit in memory."""

    series: Series
    folder: Path
    uid: str
    study: tuple[str, str]
    patient: str
    covariates: dict[str, str]


def find_studies(root: Path, groups: Sequence[list[Path]], listener: Listener = ignore) -> list[Found]:
    """`groups` hold the files of the root itself, and of each folder in it. They are read one at a time."""
    shared = [root] if len(groups) > 1 else []
    steps = tracked(groups, "Reading DICOM headers", listener) if shared else groups
    entries = [_entries(read_stacks(files), shared) for files in steps]
    holders = Counter(uid for group in entries for uid in {(entry.uid, entry.study) for entry in group})
    spread = {i for i, group in enumerate(entries) if any(holders[entry.uid, entry.study] > 1 for entry in group)}
    together = _entries(read_stacks(file for index in sorted(spread) for file in groups[index]), shared)
    return _studies([*together, *(entry for i, group in enumerate(entries) if i not in spread for entry in group)])


def studies_at(sources: Iterable[Path]) -> list[Found]:
    """Those that the sources' series belong to, with these series only."""
    entries: dict[object, _Entry] = {}
    for source in sources:
        place, meant = split_source(source)[0], stacks_at(source)
        if place.is_dir():  # its neighbours decide how a series must be named
            around = stacks_at(place)
            exact = {str(stack.keys): found for stack, found in zip(around, sources_of(around), strict=True)}
        else:
            exact = {str(stack.keys): source_in(place, stack.within_series) for stack in meant}
        for stack in meant:
            if (key := str(stack.keys)) not in entries:
                entries[key] = _entry(stack, exact[key])
    return _studies(entries.values())


def one_stack(source: Path, sequence: str | None = None) -> tuple[Stack, Path]:
    """The stack that a source means, and its exact source. Within one series, `sequence` picks the fitting one."""
    stacks = stacks_at(source)
    if not stacks:
        raise InputError(f"{source} is no NIfTI, NRRD or MetaImage file, and holds no such DICOM series.")
    if len(stacks) == 1:
        return stacks[0], source
    found = list(map(describe, stacks, sources_of(stacks, [stack.folder for stack in stacks])))
    if sequence and len({stack.keys["uid"] for stack in stacks}) == 1:
        for corrections in (None, Corrections({found[0].names[0]: sequence}, found)):
            for stack, verdict in zip(stacks, choose(found, corrections), strict=True):
                if verdict.used and verdict.sequence == sequence:
                    return stack, verdict.series.source
    titles = listing(series.title for series in found)
    raise InputError(f"{source} holds {len(found)} images ({titles}). `inspect` lists each with its source.")


def unweighted_beside(stack: Stack, source: Path) -> Stack | None:
    """The b = 0 image of the same series, on the same slices."""
    places = {part.position for part in stack.slices}
    for other in stacks_at(source_in(split_source(source)[0], {"uid": stack.keys["uid"]})):
        same_slices = (
            other.slices[0].size == stack.slices[0].size and {part.position for part in other.slices} == places
        )
        if same_slices and not other.slices[0].b_value and stack.slices[0].b_value:
            return None if describe(other, source).why_unusable else other
    return None


def _entries(stacks: list[Stack], shared: Container[Path]) -> list[_Entry]:
    return list(map(_entry, stacks, sources_of(stacks, shared)))


def _entry(stack: Stack, source: Path) -> _Entry:
    study = (stack.keys["study"], short_hash(text_of(stack.header, "PatientID")))
    patient = patient_in(stack.exam_fields)
    return _Entry(describe(stack, source), stack.folder, stack.keys["uid"], study, patient, covariates_of(stack.header))


def _studies(entries: Iterable[_Entry]) -> list[Found]:
    by_study: dict[tuple[str, str], list[_Entry]] = {}
    for entry in sorted(entries, key=lambda entry: (entry.series.number, entry.series.part, entry.uid)):
        by_study.setdefault(entry.study, []).append(entry)
    found = []
    for study, members in by_study.items():
        scans = [entry for entry in members if not entry.series.passed_over_as]  # a workstation names itself as scanner
        covariates = {name: cell for entry in reversed(scans) for name, cell in entry.covariates.items()}
        place = Path(os.path.commonpath([entry.folder for entry in members]))
        series = [entry.series for entry in members]
        found.append(Found(place, series, covariates, uid=short_hash(*study), patient=members[0].patient))
    return sorted(found, key=lambda study: (study.place, study.uid))
