"""What a model's card says of its cohort, and what the user should know of it."""

import math
from collections import Counter
from collections.abc import Iterator

from ..core.errors import InputError
from ..core.model_card import CohortSummary
from ..core.notices import WARNING, Notice
from ..core.options import MIN_TRAINING_STUDIES, require_enough
from .cohort import TrainingStudy
from .likeness import typical_traits
from .plan import TrainingPlan

_SMALL_COHORT = 20
_MOST = 0.8
_EQUIPMENT = ("scanner", "field_strength")


def summarise(plan: TrainingPlan, studies: list[TrainingStudy]) -> CohortSummary:
    source = plan.selection.source
    require_enough(len(studies), source)
    require_enough(len({entry.study.subject for entry in studies}), source, "different subjects")
    counts = Counter(name for entry in studies for name in entry.facts.sequences)
    for name in plan.sequences:
        require_enough(counts[name], source, f"usable studies with {name}")
    if studies[0].facts.stripped and plan.region == "head":
        raise InputError(f"The studies of {source} are skull-stripped, so the region cannot be the head.")
    ages = [int(entry.study.age) for entry in studies if entry.study.age is not None]
    ages_are_known = len(ages) >= max(MIN_TRAINING_STUDIES, _MOST * len(studies))
    equipment = {name: {entry.study.covariates.get(name, "").strip() for entry in studies} for name in _EQUIPMENT}
    return CohortSummary(
        studies=len(studies),
        masked_studies=sum(entry.facts.masked for entry in studies),
        stripped=studies[0].facts.stripped,
        studies_per_sequence={name: counts[name] for name in plan.sequences},
        b_values=sorted({entry.b_value for entry in studies if entry.b_value is not None}),
        # In steps of five years, since the extremes are single patients' ages.
        age_range=[min(ages) // 5 * 5, math.ceil((max(ages) + 1) / 5) * 5] if ages_are_known else None,
        traits=typical_traits([entry.facts.traits for entry in studies]),
        equipment={name: sorted(own) for name, own in equipment.items() if all(own)},
    )


def cohort_notices(summary: CohortSummary) -> Iterator[Notice]:
    if summary.studies < _SMALL_COHORT:
        text = f"A model of {summary.studies} studies gives noisy maps. Use {_SMALL_COHORT} or many more."
        yield Notice("small_cohort", WARNING, text)
    if len(summary.b_values) > 1:
        text = f"The DWI images have different b-values: {', '.join(f'{b:g}' for b in summary.b_values)}."
        yield Notice("mixed_b_values", WARNING, text)
