"""What a training run will do, settled and checked before any image is read."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..core.atomic import refuse_existing
from ..core.errors import InputError
from ..core.estimates import TrainingCost, training_cost
from ..core.model_card import MODEL_FILE, ModelCard, TrainingLog, private_folder
from ..core.options import (
    ENGINES,
    MIN_TRAINING_STUDIES,
    PROJECTIONS,
    REGIONS,
    SPACINGS,
    as_names,
    require_choice,
)
from ..core.progress import Listener, Notice
from ..core.sequences import MAX_SEQUENCES, canonical_name, in_standard_order
from ..io.study import PATHOLOGICAL, Selection
from ..methods.autoencoder.training import PATIENCE
from .model import holds_private_part


@dataclass(frozen=True)
class TrainingPlan:
    selection: Selection
    out: Path
    methods: list[str]  # those to fit now
    sequences: list[str]
    spacing: int
    region: str | None
    engine: str
    projection: str
    epochs: int
    existing: ModelCard | None  # the model in `out`: it gains an autoencoder, or is this very training's result

    def __post_init__(self) -> None:
        require_choice("spacing", self.spacing, SPACINGS)
        require_choice("region", self.region or REGIONS[0], REGIONS)
        require_choice("engine", self.engine, ENGINES)
        require_choice("projection", self.projection, PROJECTIONS)
        if self.epochs < 1:
            raise InputError(f"{self.epochs} is not a valid number of epochs. Give 1 or more.")
        for study in self.selection.studies:
            if study.label == PATHOLOGICAL and not study.mask:
                raise InputError(
                    f"{self.selection.source}: {study.id} is pathological and has no mask, so its lesion would be "
                    "learned as normal. Add a mask, or remove the row."
                )
        if self.existing and self.is_repeat and not _could_have_made(self, self.existing):
            refuse_existing(self.out)

    @property
    def is_repeat(self) -> bool:
        return self.existing is not None and not adds_autoencoder(self.existing, self.methods)

    def cost(self, region: str) -> TrainingCost:
        images = sum(name in study.images for study in self.selection.studies for name in self.sequences)
        studies = math.ceil(images / len(self.sequences))
        return training_cost(studies, len(self.sequences), self.spacing, self.methods, self.epochs, self.engine, region)


def adds_autoencoder(card: ModelCard, methods: list[str]) -> bool:
    """The only change that is made to an existing model."""
    return set(methods) - set(card.methods) == {"ae"}


def existing_model(out: Path) -> ModelCard | None:
    """None if `out` is free."""
    if (out / MODEL_FILE).is_file():
        return ModelCard.load(out)
    refuse_existing(out)
    return None


def _could_have_made(plan: TrainingPlan, card: ModelCard) -> bool:
    """As far as can be told without reading an image."""
    private = private_folder(plan.out)
    if not holds_private_part(private, card.id, with_maps=False):
        return False
    log = TrainingLog.load(private)
    if "ae" in plan.methods and card.autoencoder:
        done = card.autoencoder.history[-1].epoch
        if not (done == plan.epochs or card.autoencoder.best_epoch + PATIENCE <= done < plan.epochs):
            return False
    return (
        plan.methods in (card.methods, ["ae"])
        and (plan.sequences, plan.spacing) == (card.sequences, card.grid.spacing)
        and (plan.engine, plan.projection) == (card.settings.engine, card.settings.projection)
        and {study.id for study in plan.selection.studies} == {*log.used, *log.left_out}
    )


def require_enough(count: int, source: str, what: str = "usable studies") -> None:
    if count < MIN_TRAINING_STUDIES:
        raise InputError(f"Too few studies: {source} has {count} {what}, and {MIN_TRAINING_STUDIES} are needed.")


def sequences_to_learn(selection: Selection, named: str | Iterable[str] | None, listener: Listener) -> list[str]:
    """Those named, or else those that at least half of the studies have."""
    require_enough(len(selection.studies), selection.source)
    counts = Counter(name for study in selection.studies for name in study.images)
    if named is None:
        needed = max(MIN_TRAINING_STUDIES, math.ceil(len(selection.studies) / 2))
        sequences = [name for name, count in counts.items() if count >= needed]
        for name in in_standard_order(set(counts) - set(sequences)):
            listener(Notice(f"{name} is left out of the model: only {counts[name]} studies have it."))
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
