"""How a finding is worded and coloured, alike in the panel, the report and the exports."""

import colorsys
import math
from collections.abc import Iterable

from .change import ENLARGED, RESOLVED, SMALLER
from .study_record import Finding, StudyRecord

NO_MODEL = "No model: the study was compared with the template and with its own tissue."
NOT_EXCLUDED = "This does not exclude disease."
NO_FINDINGS = f"No finding reached the threshold. {NOT_EXCLUDED}"
RESTRICTED = "restricted diffusion"

_NOTABLE_SD = 2.0
_SHARED_ENDINGS = {" white matter": " white matter", " lobe": " lobes", " gyrus": " gyri"}


def in_words(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def shifted(record: StudyRecord) -> str:
    """The heading of its domain shifts."""
    usual = "the model’s cohort" if record.model_id else "what was expected"
    return f"This study is unlike {usual}, so the results may mislead."


def place_of(finding: Finding) -> str:
    return f"{finding.side.capitalize()}, {finding.region}".rstrip(", ")


def phrase_of(finding: Finding) -> str:
    """Its place within a sentence, such as "left frontal and parietal white matter (deep)"."""
    region = finding.region
    if finding.location == "periventricular":
        region = region.replace(" periventricular ", " ")
    names = list(dict.fromkeys(region.split(", ")))
    words = in_words(names)
    for ending, plural in _SHARED_ENDINGS.items():
        if len(names) > 1 and all(name.endswith(ending) for name in names):
            words = in_words(name.removesuffix(ending) for name in names) + plural
    location = "" if finding.location in words else f"({finding.location})"
    return " ".join(filter(None, (finding.side, words, location)))


def brief_place_of(finding: Finding) -> str:
    return f"{finding.side.capitalize()} {finding.region.split(', ')[0]}".rstrip()


def restricts(finding: Finding) -> bool:
    return RESTRICTED in finding.pattern


def title_of(finding: Finding) -> str:
    return f"{finding.number}. {place_of(finding)}"


def deviating(finding: Finding) -> list[str]:
    """The sequences that deviate notably, or else the one that deviates most."""
    notable = [name for name, value in finding.deviations.items() if abs(value) >= _NOTABLE_SD]
    return notable or list(finding.deviations)[:1]


def signed(value: float, decimals: int = 1) -> str:
    return f"{value:+z.{decimals}f}".replace("-", "−")


def deviations_of(finding: Finding) -> str:
    return ", ".join(f"{name} {signed(finding.deviations[name])} SD" for name in deviating(finding))


def volume_text(ml: float) -> str:
    return f"{ml:.0f} ml" if ml >= 10 else f"{ml:.2g} ml" if ml >= 0.1 else f"{ml:.1g} ml"


def length_mm(finding: Finding) -> float:
    """The axial diameter, as radiologists measure. Findings of version 0.1 have only that in any direction."""
    return finding.diameter_mm if finding.axial_mm is None else finding.axial_mm


def length_of(finding: Finding) -> str:
    return f"{length_mm(finding):.0f} mm"


def volume_of(finding: Finding) -> str:
    """With the volume in a prior exam, if it has changed."""
    was = f" (was {prior_volume_of(finding)})" if finding.change in (ENLARGED, SMALLER) else ""
    return volume_text(finding.volume_ml) + was


def size_of(finding: Finding) -> str:
    if finding.change == RESOLVED:
        return f"was {length_of(finding)}, {prior_volume_of(finding)}"
    return f"{length_of(finding)}, {volume_of(finding)}"


def prior_volume_of(finding: Finding) -> str:
    return "" if finding.prior_volume_ml is None else volume_text(finding.prior_volume_ml)


def enhancing_of(finding: Finding) -> str:
    return volume_text(finding.enhancing_ml) if finding.enhancing_ml else ""


def healthy_rate_of(finding: Finding) -> str:
    """Of the model's healthy studies, how many have a finding as strong."""
    rate = finding.healthy_rate
    return "" if rate is None else "none" if rate == 0 else "under 1%" if rate < 0.01 else f"{rate:.0%}"


def colour_of(number: int) -> tuple[float, float, float]:
    """Between green and violet, apart from the map's red and yellow."""
    return colorsys.hsv_to_rgb(0.3 + 0.55 * ((number - 1) * 0.382 % 1), 0.7, 1.0)


def strength_of(finding: Finding) -> str:
    """One that a reader added has none."""
    return "" if math.isnan(finding.strength) else f"{finding.strength:.1f}"
