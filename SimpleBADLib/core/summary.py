"""The sentences that open a report, fit to be pasted into a radiology report. They name no diagnosis."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from . import finding_text
from .change import ENLARGED, NEW, change_summary, present
from .finding_text import counted, in_words, restricts, volume_text
from .review import ACCEPTED, REJECTED
from .study_record import Finding, StudyRecord
from .totals import totals_of

_UNEXAMINED_CODES = ("not_examined", "sequence_unknown")  # notices whose text says what was left out
_WHOLE_BRAIN = 0.95  # a sequence's coverage
_SIDES = {"right": "on the right", "left": "on the left", "midline": "in the midline", "bilateral": "bilateral"}


def summary_of(
    record: StudyRecord,
    findings: Sequence[Finding] | None = None,
    verdicts: Mapping[int, str] | None = None,
    threshold: float | None = None,
) -> list[str]:
    """`findings` are as the reader left them, by default the record's. Rejected ones are left out.

    `threshold` is the reader's, if it was moved.
    """
    findings, verdicts = record.findings if findings is None else findings, verdicts or {}
    analysis = f"Automated analysis of {in_words(record.sequences)}"
    if findings is None:
        return [f"{analysis} gave maps only. Findings come from the fused map, which was not computed."]
    kept = [finding for finding in findings if verdicts.get(finding.number) != REJECTED]
    standing = present(kept)
    told: set[int] = set()  # the findings that a sentence has described
    change = [change_summary(kept, record.prior.interval_days), *_growth(kept, told)] if record.prior else []
    if standing:
        sentences = _extent(analysis, standing, told)
        sentences += [*_enhancement(standing, told), *_diffusion(standing, record, told)]
    elif present(findings):
        sentences = [f"{analysis} left no finding after review.", finding_text.NOT_EXCLUDED]
    else:
        sentences = [f"{analysis} gave no finding above the threshold.", finding_text.NOT_EXCLUDED]
    sentences += [*_unexamined(record, standing), *([finding_text.shifted(record)] if record.shifts else [])]
    if threshold is not None and threshold != record.finding_threshold:
        sentences.append(f"The reader moved the threshold from {record.finding_threshold:.1f} to {threshold:.1f}.")
    return [*change, *sentences, *_state_of_review(findings, verdicts)]


def _growth(findings: Sequence[Finding], told: set[int]) -> list[str]:
    sentences = []
    for change in (NEW, ENLARGED):
        if changed := [finding for finding in findings if finding.change == change]:
            which = change if len(changed) == 1 else f"largest {change}"
            sentences.append(f"The {which} finding is {_largest(changed, told)}.")
    return sentences


def _extent(analysis: str, findings: Sequence[Finding], told: set[int]) -> list[str]:
    totals = totals_of(findings)
    if totals.count == 1:
        return [f"{analysis} shows 1 finding, {_largest(findings, told)}."]
    locations = {location: part.count for location, part in totals.by_location.items()}
    where = "; ".join(filter(None, (_shares(locations, totals.count), _sides(findings))))
    return [
        f"{analysis} shows {totals.count} findings with a total volume of {volume_text(totals.volume_ml)}: {where}.",
        f"The largest is {_largest(findings, told)}.",
    ]


def _shares(counts: Mapping[str, int], total: int) -> str:
    shares = [f"{'all' if count == total else count} {words}" for words, count in counts.items() if count]
    return in_words(shares) if shares else ""


def _sides(findings: Sequence[Finding]) -> str:
    sides = Counter(finding.side for finding in findings)
    return _shares({words: sides[side] for side, words in _SIDES.items()}, len(findings))


def _largest(findings: Sequence[Finding], told: set[int]) -> str:
    """Such as "no. 2: right thalamus (deep), 12 mm in the axial plane, 0.6 ml, bright on FLAIR", or later "no. 2"."""
    finding = max(findings, key=lambda finding: finding.volume_ml)
    if finding.number in told:
        return f"no. {finding.number}"
    told.add(finding.number)
    length = f"{finding_text.length_of(finding)} {'long' if finding.axial_mm is None else 'in the axial plane'}"
    facts = finding_text.phrase_of(finding), length, finding_text.volume_of(finding), finding.pattern
    return f"no. {finding.number}: {', '.join(filter(None, facts))}"


def _some(findings: Sequence[Finding], told: set[int]) -> str:
    if len(findings) == 1:
        return _largest(findings, told)
    return f"{len(findings)} findings ({_sides(findings)}), of which the largest is {_largest(findings, told)}"


def _enhancement(findings: Sequence[Finding], told: set[int]) -> list[str]:
    if not (enhancing := [finding for finding in findings if finding.enhancing_ml]):
        return ["No enhancement was detected."] if _enhancement_assessed(findings) else []
    volume = volume_text(sum(finding.enhancing_ml or 0 for finding in enhancing))
    return [f"Enhancement of {volume} is seen in {_some(enhancing, told)}."]


def _diffusion(findings: Sequence[Finding], record: StudyRecord, told: set[int]) -> list[str]:
    if restricting := [finding for finding in findings if restricts(finding)]:
        return [f"Restricted diffusion is seen in {_some(restricting, told)}."] if len(findings) > 1 else []
    return ["No restricted diffusion was detected."] if _diffusion_assessed(findings, record) else []


def _enhancement_assessed(findings: Iterable[Finding]) -> bool:
    return any(finding.enhancing_ml is not None for finding in findings)


def _diffusion_assessed(findings: Sequence[Finding], record: StudyRecord) -> bool:
    """Findings of version 0.1 have no pattern."""
    has_both = {"DWI", "ADC"} <= record.sequences.keys()
    return any(map(restricts, findings)) or (has_both and any(finding.pattern for finding in findings))


def _unexamined(record: StudyRecord, findings: Sequence[Finding]) -> list[str]:
    if findings:
        assessed = _enhancement_assessed(findings), _diffusion_assessed(findings, record)
    else:
        assessed = bool(record.after_contrast), {"DWI", "ADC"} <= record.sequences.keys()
    sentences = []
    if left := [name for name, done in zip(("enhancement", "restricted diffusion"), assessed, strict=True) if not done]:
        sentences.append(f"{in_words(left).capitalize()} {'was' if len(left) == 1 else 'were'} not assessed.")
    if dropped := [name for name, quality in record.quality.items() if not quality.passed]:
        sentences.append(f"{in_words(dropped)} could not be aligned, and went unexamined.")
    gaps = [notice.text for notice in record.notices if notice.code in _UNEXAMINED_CODES]
    covered = {name: quality.coverage for name, quality in record.quality.items() if quality.passed}
    shares = [f"{share:.0%} on {name}" for name, share in covered.items() if share < _WHOLE_BRAIN]
    short = [f"The brain is covered to {in_words(shares)}."] if shares else []
    return [*sentences, *(gaps or short), "The skull, orbits and scalp were not searched for findings."]


def _state_of_review(findings: Sequence[Finding], verdicts: Mapping[int, str]) -> list[str]:
    said = [verdicts.get(finding.number, "") for finding in findings]
    accepted, rejected = sum(verdict.startswith(ACCEPTED) for verdict in said), said.count(REJECTED)
    if not accepted and not rejected:
        return [f"The {'finding has' if len(said) == 1 else 'findings have'} not been reviewed."] if said else []
    if accepted == len(said):
        return [f"The reader accepted {'the finding' if accepted == 1 else 'all findings'}."]
    parts = [f"accepted {counted(accepted, 'finding')}"] if accepted else []
    parts += [f"rejected {rejected} (not counted above)"] if rejected else []
    parts += [f"has not reviewed {left}"] if (left := len(said) - accepted - rejected) else []
    return [f"The reader {in_words(parts)}."]
