"""The Model tab: from a cohort of normal studies to a site model."""

from collections.abc import Callable
from pathlib import Path

import qt

from ...core import options
from ...core.errors import InputError
from ...core.estimates import TrainingSize
from ...core.method_kinds import METHOD_KINDS, training_cost
from ...core.model_card import ModelCard, TrainingLog, private_folder
from ...core.progress import Epoch, Event, describe_duration
from .. import settings
from ..logic import Logic
from ..widgets import controls
from ..widgets.cohort_choice import CohortChoice
from ..widgets.job_button import JobButton
from ..worker.job import Job
from .loss_curve import LossCurve

_SPACINGS = {"1": "1 mm, for small lesions", "2": "2 mm, faster and smaller"}
_REGIONS = {"": "Automatic", "head": "Whole head", "brain": "Brain only"}


class ModelTab:
    title = "Model"

    def __init__(self, logic: Logic, trained: Callable[[Path], object]) -> None:
        self._logic, self._trained = logic, trained
        self._cohort = CohortChoice("cohort", {"healthy": "Add as normal"}, self._estimate)
        self._methods = {
            method: controls.check_box(kind.title, f"train{method.upper()}", lambda _: self._estimate())
            for method, kind in METHOD_KINDS.items()
        }
        self._spacing = controls.combo_box("spacing", self._estimate, _SPACINGS)
        self._folder = controls.line_edit("modelFolder", "A new folder", self._describe_folders)
        self._cost = controls.Note("estimate")
        self._folders = controls.Note("folders")
        self._train = JobButton("Train", "train", self._start, self._finished)
        self._curve = LossCurve()
        self._report = controls.named(qt.QPlainTextEdit(), "trainingReport")
        self._report.setReadOnly(True)
        self._report.setFixedHeight(110)
        self._report.hide()

        for method, box in self._methods.items():
            box.setChecked(METHOD_KINDS[method].is_default)
        self.widget = controls.form(
            controls.Note("modelIntroduction", "A model learns from normal studies of your site.").widget,
            self._cohort.widget,
            ("Methods", controls.form(*self._methods.values())),
            ("Resolution", self._spacing),
            ("Save in", controls.row(self._folder, controls.button("Choose…", "chooseFolder", self._browse))),
            self._expert_section(),
            *(part.widget for part in (self._cost, self._folders, self._train, self._curve)),
            self._report,
            margins=True,
        )

    def cleanup(self) -> None:
        self._cohort.cleanup()
        self._train.cancel()

    def _expert_section(self) -> qt.QWidget:
        placeholder = "Those that half the studies have, or such as T1, FLAIR"
        self._sequences = controls.line_edit("sequences", placeholder, self._estimate)
        self._region = controls.combo_box("region", self._estimate, _REGIONS)
        self._engine = controls.combo_box("engine", self._estimate, {"torch": "Built in", "ants": "ANTs (slower)"})
        self._epochs = controls.named(qt.QSpinBox(), "epochs")
        self._epochs.setRange(1, 1000)
        self._epochs.setValue(options.DEFAULT_EPOCHS)
        self._epochs.connect("valueChanged(int)", lambda _: self._estimate())
        rows = [("Sequences", self._sequences), ("Region", self._region), ("Registration", self._engine)]
        rows.append(("Autoencoder epochs", self._epochs))
        return controls.section("Expert training settings", "trainingExpert", *rows, collapsed=True)

    def _chosen_methods(self) -> list[str]:
        return [method for method, box in self._methods.items() if box.checked]

    def _estimate(self) -> None:
        studies = len(self._cohort.rows)
        if not studies:
            self._cost.inform("")
        elif studies < options.MIN_TRAINING_STUDIES:
            self._cost.warn(f"Training needs at least {options.MIN_TRAINING_STUDIES} studies.")
        else:
            sequences = len(options.as_names(self._sequences.text) or self._cohort.sequences)
            spacing, engine = int(self._spacing.currentData), self._engine.currentData
            cost = training_cost(
                TrainingSize(studies, sequences, spacing, self._epochs.value, engine), self._chosen_methods()
            )
            self._cost.inform(
                f"Expect roughly {describe_duration(cost.seconds)} on two CPU cores. Disk space: "
                f"{_size(cost.model_bytes)} for the model, {_size(cost.private_bytes)} private, "
                f"{_size(cost.cache_bytes)} of cache."
            )

    def _describe_folders(self) -> None:
        folder = Path(self._folder.text.strip())
        if folder.name in ("", ".."):
            self._folders.inform("")
            return
        self._folders.inform(
            f"Safe to give a colleague: the folder “{folder.name}”.\n"
            f"Holds patient data, so keep it here: “{private_folder(folder).name}” beside it, and the cache. "
            "The projection method needs the private folder, and so does the check for trained-on test studies."
        )

    def _browse(self) -> None:
        if folder := qt.QFileDialog.getSaveFileName(self.widget, "Name the new model folder", self._folder.text):
            self._folder.setText(folder)

    def _start(self) -> Job | None:
        cohort, folder = self._cohort.path, Path(self._folder.text.strip()).expanduser()
        if not folder.is_absolute():
            raise InputError("Choose where to save the model, with its full path.")
        if not self._chosen_methods():
            raise InputError("Choose at least one method.")
        if not self._train.packages_ready(self._engine.currentData):
            return None
        self._model = folder
        self._curve.show([])
        self._report.hide()
        return self._logic.train(
            cohort,
            folder,
            methods=self._chosen_methods(),
            spacing=int(self._spacing.currentData),
            region=self._region.currentData or None,
            sequences=options.as_names(self._sequences.text) or None,
            epochs=self._epochs.value,
            engine=self._engine.currentData,
            device=settings.DEVICE.get(),
        ).listen(self._follow)

    def _follow(self, event: Event) -> None:
        if isinstance(event, Epoch):
            self._curve.show([*self._curve.epochs, event])

    def _finished(self, job: Job[TrainingLog]) -> None:
        log, autoencoder = job.wait(), ModelCard.load(self._model).autoencoder
        self._curve.show(autoencoder.history if autoencoder else [])
        lines = [f"Left out {study}: {reason}" for study, reason in log.left_out.items()] + log.warnings
        self._report.setPlainText("\n".join(lines))
        self._report.setVisible(bool(lines))
        self._train.show_notices(except_in="\n".join(lines))
        self._train.status.inform(
            f"Trained on {len(log.used)} studies, {len(log.left_out) or 'none'} left out. "
            "The model is now chosen in the Review tab."
        )
        self._trained(self._model)


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
