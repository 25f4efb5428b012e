"""Chooses one series for each sequence, and applies the user's corrections."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from .errors import InputError
from .notices import NOTE, WARNING, Notice
from .sequences import LOW_B_VALUE, MASK, canonical_name, has_noisy_background, is_elsewhere, without_suffix
from .series import Identity, Series, identify

LEAVE_OUT = "none"
CONTRAST_UNSTATED = "contrast_unstated"  # a column of cohort tables
SERIES_COLUMNS = ("id", "series", "name", "sequence", "used", "remark")
SERIES_LIST_NOTICE = "A .series.csv file beside the table lists each series and what became of it."
Assignments = Mapping[str, str] | Iterable[str]

_ASSIGNED, _OF_THE_HEAD, _COVERS = "was assigned", "is of the head", "covers more of the head"
_WHOLE_HEAD_MM = 100
_THIN_SLICE_MM = 2.1
_USUAL_B_VALUE = 1000


class Outcome(Enum):
    USED = auto()
    OUTRANKED = auto()
    UNDECIDED = auto()  # files that may be two patients', or that nothing ranks
    UNUSABLE = auto()  # flawed, or in doubt
    PASSED_OVER = auto()
    MASK = auto()


@dataclass(frozen=True)
class Verdict:
    """What became of one series."""

    series: Series
    sequence: str | None
    outcome: Outcome
    reason: str = ""  # names no series
    winner: Series | None = None  # that outranks it, for this reason
    rank: int = 0  # among the candidates for its sequence
    contrast_unstated: bool = False  # of a T1 of the whole head, in a study with no known T1ce

    @property
    def used(self) -> bool:
        return self.outcome is Outcome.USED

    @property
    def remark(self) -> str:
        return f"{self.winner.title} {self.reason}" if self.winner else self.reason

    @property
    def notice(self) -> Notice | None:
        """What the reader of the study's result must know."""
        series, detail = self.series.anonymous_title, f"It is {self.series.title}."
        if self.used and self.reason:
            return Notice(
                "reformat_used", NOTE, f"{series} is used as {self.sequence}, although {self.reason}.", detail
            )
        if self.winner:
            text = f"{series} is not used as {self.sequence}, because the chosen one {self.reason}."
            return Notice("series_outranked", NOTE, text, f"It is {self.series.title}, against {self.winner.title}.")
        if self.outcome is Outcome.UNUSABLE:
            meant = f" as {self.sequence}" if self.sequence else ""
            return Notice("series_left_out", WARNING, f"{series} is left out{meant}: {self.reason}.", detail)
        return None


def is_on_the_choice_of(notice: Notice, sequence: str) -> bool:
    return notice.code in ("reformat_used", "series_outranked") and f" as {sequence}, " in notice.text


def series_list_of(table: Path) -> Path:
    """Where `inspect` lists every series with its verdict."""
    return table.with_name(f"{table.stem}.series.csv")


class UnknownSeriesError(InputError):
    name = ""  # of the correction that fits no series


def assignment_pairs(assign: Assignments) -> list[tuple[str, str]]:
    texts = [assign] if isinstance(assign, str) else assign
    pairs = texts.items() if isinstance(texts, Mapping) else [text.rpartition("=")[::2] for text in texts]
    return [(name.strip().casefold(), sequence.strip()) for name, sequence in pairs]


class Corrections:
    """The sequence that the user gives to every series of a name."""

    def __init__(self, assign: Assignments = (), cohort: Iterable[Series] = ()) -> None:
        pairs = assignment_pairs(assign)
        names = sorted({name for series in cohort for name in _names_of(series)}) if pairs else []
        self._rules: list[tuple[re.Pattern[str], str]] = []
        for name, sequence in pairs:
            if not name or not sequence:
                raise InputError(f"Write a correction as NAME=SEQUENCE, or as NAME={LEAVE_OUT} to leave a series out.")
            literal = re.escape(name if name in names else without_suffix(name))  # files are known without their suffix
            pattern = re.compile(literal if name in names else literal.replace(r"\*", ".*"))  # "T2*" is a name too
            if not any(map(pattern.fullmatch, names)):
                near = "".join(f" Is {close!r} meant?" for close in difflib.get_close_matches(name, names, 1))
                error = UnknownSeriesError(f"No series or file of this cohort is called {name!r}.{near}")
                error.name = name
                raise error
            special = sequence.lower() in (LEAVE_OUT, MASK)
            self._rules.append((pattern, sequence.lower() if special else canonical_name(sequence)))

    def of(self, series: Series) -> Identity | None:
        """The last correction that fits counts."""
        for pattern, sequence in reversed(self._rules):
            if any(map(pattern.fullmatch, _names_of(series))):
                if sequence == LEAVE_OUT:
                    return Identity(None, "it is left out on request")
                unweighted = sequence == "DWI" and series.b_value is not None and series.b_value <= LOW_B_VALUE
                return Identity("DWI_b0" if unweighted and series.part else sequence)
        return None


def _names_of(series: Series) -> set[str]:
    return {name.strip().casefold() for name in (series.label, *series.names)}


def choose(study: Sequence[Series], corrections: Corrections | None = None) -> list[Verdict]:
    """One verdict for each series, in their order. Masks are named, and none of them is chosen."""
    corrected = [corrections.of(series) if corrections else None for series in study]
    identities = [mine or found for mine, found in zip(corrected, identify(study), strict=True)]
    verdicts, candidates = {}, dict[str, list[int]]()
    for index, (series, identity) in enumerate(zip(study, identities, strict=True)):
        sequence = identity.sequence
        if sequence is None:
            outcome = Outcome.UNUSABLE if identity.in_doubt else Outcome.PASSED_OVER
            verdicts[index] = Verdict(series, None, outcome, identity.reason)
        elif sequence == MASK:
            verdicts[index] = Verdict(series, MASK, Outcome.MASK)
        elif series.why_unusable:
            verdicts[index] = Verdict(series, sequence, Outcome.UNUSABLE, series.why_unusable)
        else:
            candidates.setdefault(sequence, []).append(index)
    for sequence, rivals in candidates.items():
        merits = {index: _merits(study[index], sequence, bool(corrected[index]), study) for index in rivals}
        rivals.sort(key=lambda index: list(merits[index].values()), reverse=True)
        ranked = _ranked([study[index] for index in rivals], [merits[index] for index in rivals], sequence)
        for rank, (index, verdict) in enumerate(zip(rivals, ranked, strict=True)):
            alike = all(
                merits[index][merit] == merits[rivals[0]][merit] for merit in (_ASSIGNED, _OF_THE_HEAD, _COVERS)
            )
            unstated = alike and identities[index].contrast_unstated and "T1ce" not in candidates
            verdicts[index] = replace(verdict, rank=rank, contrast_unstated=unstated)
    return [verdicts[index] for index in range(len(study))]


def _ranked(rivals: list[Series], merits: list[dict[str, object]], sequence: str) -> list[Verdict]:
    """The best comes first."""
    best, winning = rivals[0], merits[0]
    owners = {
        series.owner for series, merit in zip(rivals, merits, strict=True) if merit[_ASSIGNED] == winning[_ASSIGNED]
    }
    if len(owners) > 1 or (best.owner is not None and merits.count(winning) > 1):
        return [Verdict(series, sequence, Outcome.UNDECIDED, "another file may be it too") for series in rivals]
    verdicts = [Verdict(best, sequence, Outcome.USED, "it is a reformat" if best.is_reformat else "")]
    for series, merit in zip(rivals[1:], merits[1:], strict=True):
        why = next((why for why in winning if winning[why] != merit[why]), "is as good")
        verdicts.append(Verdict(series, sequence, Outcome.OUTRANKED, why, best))
    return verdicts


def _merits(series: Series, sequence: str, corrected: bool, study: Sequence[Series]) -> dict[str, object]:
    """The rule, in order. Higher is better, and the first difference decides."""
    echo = (series.echo_time or 0) if series.is_one_echo else 0
    return {
        _ASSIGNED: corrected,
        "is a plain image": not series.passed_over_as,
        _OF_THE_HEAD: not is_elsewhere(series.body_part),  # too often wrong to rule a series out
        _COVERS: min(series.depth or _WHOLE_HEAD_MM, _WHOLE_HEAD_MM) // 10,
        "is no reformat": not series.is_reformat,
        "has a dark background": not has_noisy_background(series.names[0]),
        "has the more usual b-value": -abs((series.b_value or 0) - (_USUAL_B_VALUE if sequence == "DWI" else 0)),
        "is the scanner's own trace": series.repeats == 1,
        "has thin slices": (series.slice_spacing or _WHOLE_HEAD_MM) <= _THIN_SLICE_MM,
        "is axial": series.plane == "axial",
        "has the fitting echo time": 0 if not echo else echo if sequence in ("T2", "T2star") else 1 / echo,
        "is corrected for distortion": not series.names[0].endswith("_ND"),
        "is corrected for the coil's profile": "NORM" in series.image_type,
        "is surer to be before contrast": sequence != "T1" or not _follows_a_break(series, study),
        "is the later repeat": series.order,
    }


def _follows_a_break(series: Series, study: Sequence[Series]) -> bool:
    """Whether another kind of series lies between it and an earlier one of its name. An injection may lie there too."""
    first = min(other.order for other in study if other.names[0] == series.names[0])
    return any(first < other.order < series.order and other.names[0] != series.names[0] for other in study)
