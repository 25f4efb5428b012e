"""The number and volume of a study's findings."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from .change import present
from .study_record import Finding


@dataclass
class Totals:
    count: int = 0
    volume_ml: float = 0.0
    by_location: dict[str, "Totals"] = field(default_factory=dict)  # most findings first


def _summed(findings: list[Finding]) -> Totals:
    return Totals(len(findings), round(sum(finding.volume_ml for finding in findings), 4))


def totals_of(findings: Iterable[Finding]) -> Totals:
    findings = present(findings)
    locations = dict.fromkeys(finding.location for finding in findings if finding.location)
    parts = {place: _summed([finding for finding in findings if finding.location == place]) for place in locations}
    totals = _summed(findings)
    totals.by_location = dict(sorted(parts.items(), key=lambda part: -part[1].count))
    return totals
