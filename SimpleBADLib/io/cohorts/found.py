"""A study as it was found, and its way to a `Study` once each sequence has its series."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...core.options import MIN_TRAINING_STUDIES
from ...core.sequences import MASK, in_standard_order
from ...core.series import UNKNOWN, Series
from ...core.series_choice import Assignments, Corrections, Outcome, Verdict, choose
from ..study import Selection, Study, require_within_limit

_ADVICE = "Name the files, as in T1=FILE, or correct the table that `inspect` writes, or give it --assign."


@dataclass
class Found:
    place: Path  # the deepest folder that holds all of it
    series: list[Series]
    covariates: dict[str, str] = field(default_factory=dict)
    id: str = ""
    subject: str = ""
    label: str | None = None
    masks: list[Path] = field(default_factory=list)  # that the user has named
    start: Path | None = None
    uid: str = ""  # of a DICOM study
    patient: str = ""  # a hash of who DICOM says it is, which is stored nowhere


def short_hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:10]


def listing(names: Iterable[str], most: int = 6) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")


def describe_rivals(rivals: Mapping[str, list[Path]]) -> str:
    return "; ".join(f"{' and '.join(one.name for one in rivals[name])} could each be the {name}" for name in rivals)


def link_subjects(cohort: list[Found]) -> None:
    """A patient's studies get the id of the first as their subject, unless an anonymiser gave all one name."""
    counts, first = Counter(found.patient for found in cohort), dict[str, str]()
    for found in cohort:
        if found.patient and counts[found.patient] < max(len(cohort), MIN_TRAINING_STUDIES):
            found.subject = first.setdefault(found.patient, found.subject or found.id)


def selection_of(cohort: list[Found], is_cohort: bool, source: str, assign: Assignments = ()) -> Selection:
    require_within_limit(len(cohort), source)
    corrections = Corrections(assign, (series for found in cohort for series in found.series))
    verdicts = {found.id: choose(found.series, corrections) for found in cohort}
    studies = [_study(found, verdicts[found.id]) for found in cohort]
    return Selection(studies, is_cohort, source, _notes(verdicts), verdicts)


def _study(found: Found, verdicts: list[Verdict]) -> Study:
    used = {verdict.sequence: verdict for verdict in verdicts if verdict.sequence and verdict.used}
    masks = found.masks or [verdict.series.source for verdict in verdicts if verdict.sequence == MASK]
    open_ones: dict[str, list[Path]] = {}
    for verdict in verdicts:
        if verdict.sequence and verdict.outcome is Outcome.UNDECIDED:
            open_ones.setdefault(verdict.sequence, []).append(verdict.series.source)
    problem = ""
    if open_ones:
        problem = f"In {found.place}, {describe_rivals(open_ones)}. {_ADVICE}"
    elif not used:
        why = listing((f"{verdict.series.title}: {verdict.remark or 'it is a mask'}" for verdict in verdicts), 5)
        problem = f"No usable sequence can be told in {found.place} ({why}). {_ADVICE}"
    return Study(
        found.id,
        {name: used[name].series.source for name in in_standard_order(used)},
        masks[0] if len(masks) == 1 else None,
        found.label,
        found.covariates,
        found.start,
        problem,
        rival_masks=masks if len(masks) > 1 else [],
        ambiguous=open_ones,
        subject=found.subject,
        notes=[note for verdict in verdicts if (note := _note(verdict))],
    )


def _note(verdict: Verdict) -> str | None:
    """What the reader of this study's result must know."""
    title = verdict.series.title
    if verdict.used:
        return f"{verdict.sequence} is {title}, although {verdict.remark}." if verdict.remark else None
    if verdict.outcome is Outcome.OUTRANKED:
        return f"{title} is not used as {verdict.sequence}, because {verdict.remark}."
    return f"{title} is left out: {verdict.remark}." if verdict.outcome is Outcome.UNUSABLE else None


def _notes(verdicts: dict[str, list[Verdict]]) -> list[str]:
    """What the names were taken for. A wrong guess gives a wrong map, so the user must see it."""
    example = next((study for study, found in verdicts.items() if any(verdict.used for verdict in found)), None)
    if example is None:
        return []
    roles = {verdict.sequence or "": verdict.series.title for verdict in verdicts[example] if verdict.used}
    masks = [f"{MASK} is {verdict.series.title}" for verdict in verdicts[example] if verdict.sequence == MASK]
    taken = [f"{role} is {roles[role]}" for role in in_standard_order(roles)] + (masks if len(masks) == 1 else [])
    notes = [f"Recognised in {example}: {', '.join(taken)}."]
    unused = [verdict for found in verdicts.values() for verdict in found if verdict.outcome is Outcome.PASSED_OVER]
    if unknown := [verdict.series.label for verdict in unused if verdict.remark == UNKNOWN]:
        notes.append(f"Left out, as their sequence cannot be told (`inspect --assign` names it): {listing(unknown)}.")
    if others := [verdict.series.label for verdict in unused if verdict.remark != UNKNOWN]:
        notes.append(f"Passed over: {listing(others)}.")
    return notes
