"""`info`: what a model is."""

from ..core.method_kinds import METHOD_KINDS
from ..core.model_card import ModelCard, private_folder
from ..core.options import PathLike
from ..io.cohorts.selection import as_path

_WITHOUT_PRIVATE = "absent, so PM does not run, and evaluate cannot check for training studies"


def info(model: PathLike) -> ModelCard:
    """Gives a model's card, which is the content of model.json.

    Parameters
    ----------
    model : path or Model

    Examples
    --------
    >>> sequences = sb.info("site-model").sequences
    """
    return ModelCard.load(as_path(model))


def describe(model: PathLike) -> str:
    card, private = info(model), private_folder(as_path(model))
    cohort = card.cohort
    lines = {
        "Model": card.id,
        "Sequences": ", ".join(f"{name} ({count})" for name, count in cohort.studies_per_sequence.items()),
        "Methods": ", ".join(METHOD_KINDS[name].title for name in card.methods),
        "Grid": f"{card.grid.spacing} mm, {card.grid.region}, {card.grid.voxels:,} voxels",
        "Studies": f"{cohort.studies}, {'skull-stripped' if cohort.stripped else 'with skull'}",
        "Patients": cohort.masked_studies and f"{cohort.masked_studies}, of whom the lesion-free tissue was learned",
        "Ages": cohort.age_range and "{:g} to {:g}".format(*cohort.age_range),
        "b-values": ", ".join(f"{b_value:g}" for b_value in cohort.b_values),
        "Registration": card.settings.engine,
        "Private folder": f"{private} (patient data)" if private.is_dir() else _WITHOUT_PRIVATE,
    }
    if training := card.autoencoder:
        first, best = training.history[0], training.history[training.best_epoch]
        lines["Autoencoder"] = (
            f"epoch {best.epoch} of {training.history[-1].epoch}, "
            f"validation loss {best.validation_loss:.4f} (untrained {first.validation_loss:.4f})"
        )
    return "\n".join(f"{title + ':':16}{text}" for title, text in lines.items() if text)
