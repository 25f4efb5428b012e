"""The module's panel: its tabs, and the settings that they share."""

from pathlib import Path

import qt

from . import settings
from .evaluation.tab import EvaluationTab
from .logic import Logic
from .review.tab import ReviewTab
from .training.tab import ModelTab
from .widgets import controls
from .worker import outlining, process

_DEVICES = {"auto": "Automatic", "cpu": "CPU", "cuda": "GPU (CUDA)"}


class Panel:
    def __init__(self, logic: Logic, layout: qt.QLayout) -> None:
        self.review = ReviewTab(logic)
        self.evaluation = EvaluationTab(logic)
        self._tabs = (self.review, ModelTab(logic, self._trained), self.evaluation)
        self._pages = controls.named(qt.QTabWidget(), "tabs")
        for tab in self._tabs:
            page = qt.QWidget()
            column = qt.QVBoxLayout(page)
            column.setContentsMargins(0, 0, 0, 0)
            column.addWidget(tab.widget)
            column.addStretch(1)
            self._pages.addTab(page, tab.title)
        self._pages.connect("currentChanged(int)", lambda _: self._fit_to_page())
        self._pages.connect("currentChanged(int)", lambda _: self.evaluation.suggest_model())
        self._fit_to_page()
        layout.addWidget(controls.Note("disclaimer", "For research, not for diagnosis.").widget)
        layout.addWidget(self._pages)
        layout.addWidget(self._expert_section())
        layout.addStretch(1)

    def try_demo(self) -> None:
        self._pages.setCurrentIndex(self._tabs.index(self.review))
        self.review.try_demo()

    def cleanup(self) -> None:
        for tab in self._tabs:
            tab.cleanup()
        outlining.release()
        process.end_idle()

    def _trained(self, model: Path) -> None:
        self.review.use_model(model)
        self.evaluation.use_model(model)

    def _fit_to_page(self) -> None:
        """A tab widget is otherwise as tall as its tallest page."""
        for index in range(self._pages.count):
            policy = qt.QSizePolicy.Preferred if index == self._pages.currentIndex else qt.QSizePolicy.Ignored
            self._pages.widget(index).setSizePolicy(policy, policy)

    @staticmethod
    def _expert_section() -> qt.QWidget:
        device: qt.QComboBox = controls.combo_box("device", lambda: settings.DEVICE.set(device.currentData))
        controls.fill(device, _DEVICES, settings.DEVICE.get())
        python = controls.named(qt.QLineEdit(), "python", "A Python that has SimpleBAD's requirements installed")
        python.setPlaceholderText("Slicer's own")
        python.setText(settings.PYTHON.get())
        python.connect("textChanged(QString)", _set_python)
        return controls.section("Expert settings", "expert", ("Compute on", device), ("Python", python), collapsed=True)


def _set_python(text: str) -> None:
    settings.PYTHON.set(text.strip())
    process.end_idle()
