"""Opens stored results: one study's, or a cohort's as a list to work through."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import qt

from ...core.errors import InputError
from ...core.review import REVIEW_FILE
from ...core.study_record import StudyRecord
from ..logic import Logic
from ..scene.result import Result
from ..widgets import controls
from ..widgets.job_button import JobButton
from ..worker.job import Cancelled
from ..worker.process import WorkerError
from ..worker.stored_results import StoredResult

_FIRST_LOOK_MILLISECONDS = 1000  # the reader has the study on the screen before the next is read
_BETWEEN_FILES_MILLISECONDS = 100


class Worklist:
    """`opened` gets each result once it is in the scene."""

    def __init__(self, logic: Logic, opened: Callable[[Result], object]) -> None:
        self._logic, self._opened = logic, opened
        self._folders: list[Path] = []
        self._position = -1
        self._next: StoredResult | None = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._read_ahead)
        self.opener = JobButton("Open result…", "openResult", self._browse, lambda _: None)
        controls.set_tip(self.opener.button, "A folder that detect wrote, for one study or for a cohort")
        self._box = controls.combo_box("worklist", lambda: self._go_to(self._box.currentIndex))
        self._back = controls.button("Previous study", "previousStudy", lambda: self._go_to(self._position - 1))
        self._on = controls.button("Next study", "nextStudy", lambda: self._go_to(self._position + 1))
        self.widget = controls.row(self._back, self._box, self._on)
        self.widget.hide()

    @property
    def is_reading_ahead(self) -> bool:
        return self._timer.isActive()

    def cleanup(self) -> None:
        self._timer.stop()
        self._timer.disconnect("timeout()", self._read_ahead)
        self._next = None

    def open(self, folder: Path) -> None:
        """Starts at the first study that has no review yet."""
        self._folders, self._position = self._logic.worklist(folder), -1
        self.widget.setVisible(len(self._folders) > 1)
        reviewed = [(study / REVIEW_FILE).exists() for study in self._folders]
        self._go_to(reviewed.index(False) if False in reviewed else 0)

    def _browse(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self.opener.widget, "Open a result, or a cohort's results"):
            self.open(Path(folder))

    def _go_to(self, position: int) -> None:
        """A study that cannot be opened is reported, and the buttons lead past it."""
        self._position, folder = position, self._folders[position]
        self._timer.stop()
        self.opener.clear()
        self.widget.setEnabled(False)  # events go on while the worker converts DICOM
        try:
            stored, self._next = self._next, None
            if not (stored and stored.folder == folder and stored.record == StudyRecord.load(folder)):
                stored = StoredResult(folder)
            if not stored.needs_worker or self.opener.packages_ready():
                self._opened(self._logic.openResult(stored))
        except (InputError, WorkerError, Cancelled) as error:
            self.opener.status.warn(f"{folder.name} is not shown. {error}")
        finally:
            self.widget.setEnabled(True)
            self._show_position()
        self._timer.start(_FIRST_LOOK_MILLISECONDS)

    def _show_position(self) -> None:
        count = len(self._folders)
        labels = {str(index): f"{index + 1}/{count}  {study.name}" for index, study in enumerate(self._folders)}
        controls.fill(self._box, labels, str(self._position))
        self._back.setEnabled(self._position > 0)
        self._on.setEnabled(self._position < count - 1)

    def _read_ahead(self) -> None:
        """A file at a time, so that the views stay responsive. A fault is reported when its study is opened."""
        if self._position + 1 < len(self._folders):
            with contextlib.suppress(InputError, WorkerError):
                self._next = self._next or StoredResult(self._folders[self._position + 1])
                if self._next.read_ahead():
                    self._timer.start(_BETWEEN_FILES_MILLISECONDS)
