"""The list of recent models."""

from collections.abc import Callable
from pathlib import Path

import qt

from ...core.errors import InputError
from ...core.model_card import ModelCard
from .. import settings
from ..demo import Demo
from . import controls

_WITHOUT = "Compares the study with the template and with its own tissue."


class ModelChoice:
    """`folder` and `card` are None while no readable model is chosen. An `optional` choice offers "No model"."""

    def __init__(self, name: str, changed: Callable[[], object], optional: bool = False) -> None:
        self.problem = ""  # why the chosen model cannot be read
        self._optional = optional
        self.folder: Path | None = None
        self.card: ModelCard | None = None
        self._changed = changed
        self._box = controls.combo_box(name, lambda: self.choose(self._box.currentData))
        browse = controls.button("Browse…", f"{name}Browse", self._browse, "Open a model folder")
        self.widget = controls.row(self._box, browse)
        self.summary = controls.Note(f"{name}Summary")

    @property
    def needs_attention(self) -> bool:
        return bool(self.problem or (self.folder and Demo(self.folder.parent).is_complete))

    def choose_latest(self) -> None:
        if self._optional:
            self.choose(settings.REVIEW_MODEL.get())
        elif recent := settings.recent_models():
            self.choose(recent[0])
        else:
            self.summary.inform("No model yet. Open one, train one in the Model tab, or try the demo.")

    def choose(self, name: Path | str | None) -> None:
        folder = Path(name) if name else None
        self.folder, self.card, self.problem = None, None, ""
        try:
            self.folder, self.card = folder, ModelCard.load(folder) if folder else None
        except InputError as error:
            self.problem = str(error)
        if self.folder:
            settings.remember_model(self.folder)
        if self.problem:
            self.summary.warn(self.problem)
        elif self.needs_attention:
            self.summary.warn("The demo's model knows only synthetic heads. Do not read real patients with it.")
        else:
            self.summary.inform(_describe(self.card) if self.card else _WITHOUT)
            if self._optional:  # the demo's is never the one to come back to
                settings.REVIEW_MODEL.set(str(folder or ""))
        labels = {"": "No model"} if self._optional else {}
        labels |= {str(path): _label(path) for path in settings.recent_models()}
        controls.fill(self._box, labels, None if self.problem else str(folder or ""))
        controls.set_tip(self._box, str(folder or ""))
        self._changed()

    def _browse(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.widget, "Open a model folder", str(self.folder or "")):
            self.choose(folder)


def _label(model: Path) -> str:
    return "Synthetic demo" if Demo(model.parent).is_complete else f"{model.name} (in {model.parent.name})"


def _describe(card: ModelCard) -> str:
    cohort = card.cohort
    kind = "skull-stripped studies" if cohort.stripped else "studies"
    patients = f", {cohort.masked_studies} with lesions masked" if cohort.masked_studies else ""
    return f"Trained on {cohort.studies} {kind}{patients}. Examines the {card.grid.region} at {card.grid.spacing} mm."
