"""What a training run will do, settled and checked before any image is read."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..core.atomic import refuse_existing
from ..core.errors import InputError
from ..core.estimates import TrainingCost, TrainingSize
from ..core.method_kinds import METHOD_KINDS, chosen_methods, default_methods, training_cost
from ..core.model_card import MODEL_FILE, ModelCard, Settings, TrainingLog, private_folder
from ..core.notices import NOTE, Notice
from ..core.options import MIN_TRAINING_STUDIES, Names, TrainOptions, as_names, require_enough
from ..core.progress import Listener
from ..core.sequences import MAX_SEQUENCES, canonical_name, in_standard_order
from ..io.study import PATHOLOGICAL, Selection


@dataclass(frozen=True)
class TrainingPlan:
    selection: Selection
    out: Path
    methods: list[str]  # those to fit now; none if the model in `out` is this very training's result
    sequences: list[str]
    spacing: int
    region: str | None
    settings: Settings
    existing: ModelCard | None  # the model in `out`
    same_patient: bool

    def cost(self, region: str) -> TrainingCost:
        images = sum(name in study.images for study in self.selection.studies for name in self.sequences)
        count, settings = len(self.sequences), self.settings
        size = TrainingSize(
            math.ceil(images / count), count, self.spacing, settings.epochs or 0, settings.engine, region
        )
        return training_cost(size, self.methods)


def plan_training(selection: Selection, out: Path, options: TrainOptions, listener: Listener) -> TrainingPlan:
    """An existing model can only gain methods that are not trained by default, and then gives the settings."""
    names = default_methods() if options.methods is None else chosen_methods(options.methods)
    _require_sound(selection, options)
    if not (existing := ModelCard.load(out) if (out / MODEL_FILE).is_file() else None):
        refuse_existing(out)
    new = [name for name in names if not existing or name not in existing.methods]
    only_adds = not any(METHOD_KINDS[name].is_default for name in new or names)
    old = existing if only_adds else None
    plan = TrainingPlan(
        selection,
        out,
        new,
        _sequences_to_learn(selection, options.sequences or (old.sequences if old else None), listener),
        options.spacing or (old.grid.spacing if old else 1),
        options.region or (old.grid.region if old else None),
        Settings(
            options.engine or (old.settings.engine if old else "torch"),
            old.settings.projection if old else options.projection,
            options.epochs,
        ),
        existing,
        options.same_patient,
    )
    if existing and not new and not all(map(existing.is_calibrated, existing.methods)):
        raise InputError(f"{out} holds a model from an earlier version. Train into a new folder.")
    if existing and not (only_adds if new else (only_adds or names == existing.methods) and _has_made(plan, existing)):
        refuse_existing(out)
    return plan


def _require_sound(selection: Selection, options: TrainOptions) -> None:
    require_enough(len(selection.studies), selection.source)
    if options.epochs < 1:
        raise InputError(f"{options.epochs} is not a valid number of epochs. Give 1 or more.")
    for study in selection.studies:
        if study.label == PATHOLOGICAL and not study.mask:
            raise InputError(
                f"{selection.source}: {study.id} is pathological and has no mask, so its lesion would be "
                "learned as normal. Add a mask, or remove the row."
            )


def _has_made(plan: TrainingPlan, card: ModelCard) -> bool:
    """As far as can be told without reading an image."""
    log = TrainingLog.of(private_folder(plan.out), card.id)
    return (
        log is not None
        and (plan.sequences, plan.spacing) == (card.sequences, card.grid.spacing)
        and (plan.settings.engine, plan.settings.projection) == (card.settings.engine, card.settings.projection)
        and (not card.autoencoder or card.settings.epochs in (None, plan.settings.epochs))
        and {study.id for study in plan.selection.studies} == {*log.used, *log.left_out}
    )


def _sequences_to_learn(selection: Selection, named: Names | None, listener: Listener) -> list[str]:
    """Those named, or else those that at least half of the studies have."""
    counts = Counter(name for study in selection.studies for name in study.images)
    if named is None:
        needed = max(MIN_TRAINING_STUDIES, math.ceil(len(selection.studies) / 2))
        sequences = [name for name, count in counts.items() if count >= needed]
        for name in in_standard_order(set(counts) - set(sequences)):
            text = f"{name} is left out of the model: only {counts[name]} studies have it."
            listener(Notice("sequence_left_out", NOTE, text))
    else:
        sequences = [canonical_name(name) for name in as_names(named)]
        for name in sequences:
            require_enough(counts[name], selection.source, f"studies with {name}")
    if not 1 <= len(sequences) <= MAX_SEQUENCES:
        raise InputError(
            f"The studies of {selection.source} have {len(sequences)} sequences in common, and a model takes 1 to "
            f"{MAX_SEQUENCES}. Choose them with --sequences."
        )
    return in_standard_order(sequences)
