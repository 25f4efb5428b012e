"""How findings have changed since a prior exam, worded alike in the panel, the report and the exports."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .study_record import Finding

NEW, ENLARGED, STABLE, SMALLER, RESOLVED = "new", "enlarged", "stable", "smaller", "resolved"
NOT_COMPARED = "not compared"
CHANGES = (NEW, ENLARGED, SMALLER, STABLE, NOT_COMPARED, RESOLVED)  # in the order in which findings are numbered

_DAYS_IN_A_MONTH = 365.25 / 12
_MOST_DAYS, _MOST_MONTHS = 90, 24  # that an interval is told in


def present(findings: Iterable[Finding]) -> list[Finding]:
    """Without the resolved ones, which are in no current total, label image or segmentation."""
    return [finding for finding in findings if finding.change != RESOLVED]


def redrawn_change(redrawn: Finding, found: Finding) -> Finding:
    """A reader's outline replaces the present volume. The change was measured from the images, so its ratio stays."""
    if found.change == RESOLVED:
        return replace(redrawn, change=RESOLVED, prior_volume_ml=redrawn.volume_ml, volume_ml=0.0, enhancing_ml=None)
    then = found.prior_volume_ml and round(found.prior_volume_ml * redrawn.volume_ml / found.volume_ml, 4)
    return replace(redrawn, change=found.change, prior_volume_ml=then)


@dataclass(frozen=True)
class ChangeTotals:
    counts: dict[str, int]  # for each of CHANGES
    prior_volume_ml: float  # of the findings that were compared, like `volume_ml`
    volume_ml: float


def change_totals(findings: Iterable[Finding]) -> ChangeTotals:
    findings = list(findings)
    counts = Counter(finding.change for finding in findings)
    volumes = [(each.prior_volume_ml, each.volume_ml) for each in findings if each.prior_volume_ml is not None]
    then, now = sum(volume for volume, _ in volumes), sum(volume for _, volume in volumes)
    return ChangeTotals({change: counts[change] for change in CHANGES}, round(then, 4), round(now, 4))


def interval_of(days: int) -> str:
    months = abs(days) / _DAYS_IN_A_MONTH
    if abs(days) <= _MOST_DAYS:
        return "1 day" if abs(days) == 1 else f"{abs(days)} days"
    return f"{months:.0f} months" if months <= _MOST_MONTHS else f"{months / 12:.1f} years"


def change_summary(findings: Iterable[Finding], interval_days: int | None) -> str:
    """Such as "Since the prior exam, 14 months earlier: 2 new, 9 stable. Total volume 3.10 ml then, 3.52 ml now."."""
    totals, since = change_totals(findings), "Since the prior exam"
    if interval_days == 0:
        since += ", on the same day"
    elif interval_days is not None:
        since += f", {interval_of(interval_days)} {'earlier' if interval_days > 0 else 'LATER'}"
    counts = ", ".join(f"{count} {change}" for change, count in totals.counts.items() if count)
    if not counts:
        return f"{since}: no finding in either exam."
    volume = "Volume of those compared" if totals.counts[NOT_COMPARED] else "Total volume"
    return f"{since}: {counts}. {volume} {totals.prior_volume_ml:.2f} ml then, {totals.volume_ml:.2f} ml now."
