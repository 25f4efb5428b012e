"""The number and volume of a study's findings."""

from collections.abc import Iterable

from .change import present
from .study_record import Finding, Totals

LOCATIONS = ("periventricular", "juxtacortical", "deep", "infratentorial", "cortical", "ventricular", "extra-axial")


def _summed(findings: list[Finding]) -> Totals:
    return Totals(len(findings), round(sum(finding.volume_ml for finding in findings), 4))


def totals_of(findings: Iterable[Finding]) -> Totals:
    findings = present(findings)
    locations = dict.fromkeys(finding.location for finding in findings if finding.location)
    parts = {place: _summed([finding for finding in findings if finding.location == place]) for place in locations}
    totals = _summed(findings)
    totals.by_location = dict(sorted(parts.items(), key=lambda part: -part[1].count))
    return totals
