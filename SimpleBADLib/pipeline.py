"""Scores one aligned study, with a model or with the fused method alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch.nn.functional import interpolate

from .alignment.aligned_study import LoadedStudy, aligned_values
from .alignment.registration import Alignment
from .alignment.template import Region
from .core.errors import InputError
from .core.model_card import ModelCard
from .core.options import FUSED, chosen_methods
from .core.study_record import StudyRecord
from .methods.calibration import display_scale
from .methods.fused.study import FusedStudy, in_skull_box, skull_region
from .methods.protocol import NotApplicableError
from .model.appearance import measure_traits
from .model.likeness import acquisition_shifts, appearance_shifts
from .model.model import Model

_NOTABLY_UNEXAMINED = 0.1


@dataclass(eq=False)
class ScoredStudy:
    sequences: list[str]  # those that were scored, in the model's order
    values: torch.Tensor  # (sequences, voxels), NaN where not covered; normalised if there is a model
    maps: dict[str, torch.Tensor] = field(default_factory=dict)  # by method: (voxels,), NaN where not examined
    fused: FusedStudy | None = None  # its map reaches beyond a brain region, and `maps` has only that part
    skipped: dict[str, str] = field(default_factory=dict)  # method -> reason
    warnings: list[str] = field(default_factory=list)
    shifts: list[str] = field(default_factory=list)


def methods_to_run(model: Model | None, names: str | Iterable[str] | None) -> list[str]:
    """The named methods, or all that there are. A damaged model is refused here, before any study is read."""
    if model is None:
        if names is not None and (others := [name for name in chosen_methods(names) if name != FUSED]):
            raise InputError(f"{', '.join(others).upper()} cannot run without a model. Name one with --model.")
        return [FUSED]
    methods = model.card.methods if names is None else chosen_methods(names)
    reasons = []
    for name in methods:
        try:
            _ = model.site_norms if name == FUSED else model.method(name)
        except NotApplicableError as reason:
            reasons.append(f"{name}: {reason}")
    if len(reasons) == len(methods):
        raise InputError(f"{model.folder} offers none of the methods ({'; '.join(reasons)}).")
    return methods


def study_score(method: str, scores: torch.Tensor) -> float:
    """From a map that is NaN where it was not examined or is left out.

    For the fused map it is the strength of the first finding, or of what came nearest to being one.
    """
    if method == FUSED and not scores.isnan().all():
        return float(scores.nan_to_num().max())
    return float(scores.nanmean())


def score_study(
    loaded: LoadedStudy,
    alignment: Alignment,
    model: Model | None,
    methods: Iterable[str],
    region: Region,
    device: torch.device,
    without: torch.Tensor | None = None,
) -> ScoredStudy:
    """`loaded` holds sequences of the model only, in its order. The region's voxels `without` count as not covered."""
    methods = list(methods)
    regions = [region, skull_region(loaded, region.spacing)] if FUSED in methods else [region]
    sequences, (values, *skull) = aligned_values(loaded, alignment, regions, device)
    if without is not None:
        values.masked_fill_(without, torch.nan)
        for own in skull:
            left_out = interpolate(region.to_volume(without.float())[None, None], regions[1].mask.shape) > 0
            own.masked_fill_(left_out.flatten()[regions[1].indices.to(device)], torch.nan)
    scored, cohort = ScoredStudy(sequences, values), model.card.cohort if model else None
    scored.shifts = appearance_shifts(measure_traits(loaded.scans, sequences, values, region), cohort)
    channels = model.channels(sequences) if model else list(range(len(sequences)))
    if model:
        acquisition = loaded.study.covariates, loaded.study.age, loaded.b_value, alignment.stripped
        scored.shifts += acquisition_shifts(*acquisition, model.card.cohort)
        model.normalise_(values, channels)
    for name in methods:
        try:
            if name == FUSED:
                scans, norms = in_skull_box(skull.pop(), regions[1].spacing), model.site_norms if model else None
                scored.fused = FusedStudy.of(scans, sequences, region.spacing, norms, channels)
                scored.maps[name] = scored.fused.scores.flatten()[region.indices.to(device)]
            elif model:
                scored.maps[name] = model.method(name).score(values, channels)
        except NotApplicableError as reason:
            scored.skipped[name] = str(reason)
    _check(scored, loaded, model, region)
    return scored


def _check(scored: ScoredStudy, loaded: LoadedStudy, model: Model | None, region: Region) -> None:
    files = ", ".join(str(loaded.scans[name].path) for name in scored.sequences)
    if not scored.maps:
        raise InputError(f"No method can score {files}: {'; '.join(scored.skipped.values())}.")
    published = next((scores for name, scores in scored.maps.items() if name != FUSED), None)
    slabs = scored.fused.slabs if scored.fused else []
    whole = [row for row, name in enumerate(scored.sequences) if name not in slabs]
    covered = scored.values[whole].isfinite().all(0) if published is None else published.isfinite()
    examined = float(covered.float().mean())
    if examined == 0:
        raise InputError(f"{files} and the model have no part of the head in common.")
    scored.warnings += [f"{name.upper()} was skipped: {reason}." for name, reason in scored.skipped.items()]
    if model and (missing := [name for name in model.card.sequences if name not in scored.sequences]):
        scored.warnings.append(f"Scored without {', '.join(missing)}, which the model also has.")
    if model and (unknown := [name for name in loaded.study.images if name not in model.card.sequences]):
        scored.warnings.append(f"The model has no {', '.join(unknown)}, which is therefore not examined.")
    if slabs:
        scored.warnings.append(
            f"{', '.join(slabs)} covers only part of the brain. Elsewhere, fused uses the other sequences."
        )
    if examined < 1 - _NOTABLY_UNEXAMINED:
        cause = "a sequence or the model" if model else "a sequence"
        scored.warnings.append(f"{1 - examined:.0%} of the {region.name} was not examined: {cause} does not cover it.")


def record_scores(record: StudyRecord, scored: ScoredStudy, card: ModelCard | None) -> None:
    record.skipped, record.shifts = scored.skipped, scored.shifts
    maps = scored.maps | ({FUSED: scored.fused.scores} if scored.fused else {})
    record.scores = {name: study_score(name, scores) for name, scores in maps.items()}
    record.scales = {name: display_scale(card, name, scored.sequences) for name in maps}
    record.warnings += scored.warnings
    if card:
        record.model_id, record.region = card.id, card.grid.region
        if not all(scale.calibrated for scale in record.scales.values()):
            record.warnings.append("The model is not calibrated for this set of sequences: scales are estimates.")
