"""Whether a study is like the cohort that a model learned from, and if not, why."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..core.model_card import CohortSummary, Trait
from ..core.sequence_kinds import BRIGHT, DARK
from ..core.sequences import kind_of
from .appearance import Traits

# For each trait: the least spread that a cohort is granted, and what a higher and a lower value mean.
_TRAITS = {
    "contrast": (0.012, "white matter is brighter against grey", "white matter is darker against grey"),
    "fluid": (0.045, "fluid is brighter", "fluid is darker"),
    "vessels": (0.06, "vessels are brighter, as after contrast", "vessels are darker, as without contrast"),
    "unevenness": (0.1, "there is more noise or ghosting, as with motion", "there is less noise"),
    "thickness": (0.14, "slices are thicker", "slices are thinner"),
}
_UNLIKE = 4.0  # robust SD
_B_VALUE_TOLERANCE = 0.1


def typical_traits(studies: Sequence[Mapping[str, Traits]]) -> dict[str, dict[str, Trait]]:
    values: dict[str, dict[str, list[float]]] = {}
    for study in studies:
        for sequence, traits in study.items():
            for name, value in traits.items():
                values.setdefault(sequence, {}).setdefault(name, []).append(value)
    return {sequence: {name: _typical(own) for name, own in traits.items()} for sequence, traits in values.items()}


def _typical(values: list[float]) -> Trait:
    """The spread comes from the 10th and 90th percentiles, so that a cohort of two scanners admits both."""
    low, high = np.percentile(values, [10, 90])
    return Trait(round(float(low + high) / 2, 4), round(float(high - low) / 2.56 * (1 + 6 / len(values)), 4))


def _departures(traits: Traits, typical: Mapping[str, Trait]) -> dict[str, float]:
    """In SD, for those traits that are unlike the cohort's."""
    z = {
        name: (traits[name] - typical[name].centre) / max(typical[name].spread, least)
        for name, (least, _, _) in _TRAITS.items()
        if name in traits and name in typical
    }
    return {name: value for name, value in z.items() if abs(value) > _UNLIKE}


def appearance_shifts(study: Mapping[str, Traits], cohort: CohortSummary | None) -> list[str]:
    """Without a cohort, only a contrast that a sequence cannot have is pointed out."""
    typical, shifts = cohort.traits if cohort else {}, []
    for sequence, traits in study.items():
        if departures := _departures(traits, typical.get(sequence, {})):
            causes = "; ".join(_TRAITS[name][1] if z > 0 else _TRAITS[name][2] for name, z in departures.items())
            shifts.append(f"{sequence} is unlike the cohort's, as from another scanner or protocol: {causes}.")
        fluid, due = traits.get("fluid", math.nan), kind_of(sequence).fluid
        if (due == DARK and fluid > -0.08) or (due == BRIGHT and fluid < 0.15):
            shifts.append(f"Fluid is not {due} on {sequence}, as it should be. Is it another sequence?")
    return shifts + [f"{first} and {second} look swapped." for first, second in _swapped(study)]


def _swapped(study: Mapping[str, Traits]) -> list[tuple[str, str]]:
    """White matter stands out more on T1 than on FLAIR or T2, and vessels more after contrast than before."""
    rules = (("T1", "FLAIR", "contrast", 0.05), ("T1", "T2", "contrast", 0.03), ("T1ce", "T1", "vessels", 0.1))
    return [
        (first, second)
        for first, second, trait, margin in rules
        if study.get(first, {}).get(trait, math.nan) + margin < study.get(second, {}).get(trait, math.nan)
    ]


def acquisition_shifts(
    covariates: Mapping[str, str], age: float | None, b_value: float | None, stripped: bool, cohort: CohortSummary
) -> list[str]:
    shifts = []
    if stripped != cohort.stripped:
        ours, theirs = ("is", "were not") if stripped else ("is not", "were")
        shifts.append(f"This study {ours} skull-stripped, and the cohort's studies {theirs}.")
    if (
        b_value
        and cohort.b_values
        and min(abs(b_value - own) for own in cohort.b_values) > _B_VALUE_TOLERANCE * b_value
    ):
        shifts.append(f"DWI has b = {b_value:g}, and the cohort's had {', '.join(f'{b:g}' for b in cohort.b_values)}.")
    if age is not None and cohort.age_range and not cohort.age_range[0] <= age <= cohort.age_range[1]:
        side = "younger" if age < cohort.age_range[0] else "older"
        shifts.append("The patient is {} than the cohort, who were {:g} to {:g}.".format(side, *cohort.age_range))
    for name, known in cohort.equipment.items():
        if (own := covariates.get(name, "").strip()) and own.casefold() not in map(str.casefold, known):
            shifts.append(f"The {name.replace('_', ' ')} is {own}, and the cohort's was {' or '.join(known)}.")
    return shifts
