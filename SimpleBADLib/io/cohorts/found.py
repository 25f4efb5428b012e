"""A study as it was found, and its way to a `Study` once each sequence has its series."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...core.errors import InputError
from ...core.options import MIN_TRAINING_STUDIES
from ...core.sequences import MASK, in_standard_order, without_suffix
from ...core.series import UNKNOWN, Identity, Series
from ...core.series_choice import Assignments, Corrections, Outcome, Verdict, choose
from ..sources import Source, path_of
from ..study import Selection, Study, require_within_limit

_ADVICE = "Name the files, as in T1=FILE, use --assign, or correct the table that `inspect` writes."


@dataclass
class Found:
    place: Path  # the deepest folder that holds all of it
    series: list[Series]
    covariates: dict[str, str] = field(default_factory=dict)
    id: str = ""
    subject: str = ""
    label: str | None = None
    masks: list[Source] = field(default_factory=list)  # that the user has named
    start: Path | None = None
    uid: str = ""  # of a DICOM study
    patient: str = ""  # a hash of who DICOM says it is, which is stored nowhere


def listing(names: Iterable[str], most: int = 6) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")


def describe_rivals(rivals: Mapping[str, list[Source]]) -> str:
    files = {name: " and ".join(path_of(source).name for source in sources) for name, sources in rivals.items()}
    return "; ".join(f"{files[name]} could each be the {name}" for name in rivals)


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


def reassigned(studies: list[Study], assign: Assignments) -> list[Study]:
    """Where the user has named the sequences, a correction fits that name or the file's."""

    def series_of(study: Study) -> list[Series]:
        return [Series((name, without_suffix(path_of(source).name))) for name, source in study.images.items()]

    def corrected(study: Study) -> Study:
        names = [(corrections.of(series) or Identity(series.names[0])).sequence for series in series_of(study)]
        study = with_images(study, zip(names, study.images.values(), strict=True))
        return replace(study, prior=study.prior and corrected(study.prior))

    corrections = Corrections(assign, (series for study in studies for series in series_of(study)))
    return list(map(corrected, studies))


def with_images(study: Study, images: Iterable[tuple[str | None, Source]]) -> Study:
    """In place of its own. One without a name is left out, and one named as the mask is that."""
    sources: dict[str, Source] = {MASK: study.mask} if study.mask else {}
    for name, source in images:
        if name and sources.setdefault(name, source) is not source:
            raise InputError(f"{sources[name]} and {source} are both given as {name}.")
    mask = sources.pop(MASK, None)
    return replace(study.with_chosen(dict.fromkeys(study.images) | sources), mask=mask)


def _study(found: Found, verdicts: list[Verdict]) -> Study:
    used = {verdict.sequence: verdict for verdict in verdicts if verdict.sequence and verdict.used}
    masks = found.masks or [verdict.series.source for verdict in verdicts if verdict.sequence == MASK]
    open_ones, rivals = (_sources(verdicts, outcome) for outcome in (Outcome.UNDECIDED, Outcome.OUTRANKED))
    unstated = sorted((verdict for verdict in verdicts if verdict.contrast_unstated), key=lambda verdict: verdict.rank)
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
        notes=[verdict.notice for verdict in verdicts if verdict.notice],
        rivals=rivals,
        contrast_unstated=[verdict.series.source for verdict in unstated],
    )


def _sources(verdicts: list[Verdict], outcome: Outcome) -> dict[str, list[Source]]:
    """By sequence, the best first."""
    sources: dict[str, list[Source]] = {}
    for verdict in sorted(verdicts, key=lambda verdict: verdict.rank):
        if verdict.sequence and verdict.outcome is outcome:
            sources.setdefault(verdict.sequence, []).append(verdict.series.source)
    return sources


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
        notes.append(f"Left out, as their sequence cannot be told (--assign names it): {listing(unknown)}.")
    if others := [verdict.series.label for verdict in unused if verdict.remark != UNKNOWN]:
        notes.append(f"Passed over: {listing(others)}.")
    return notes
