"""A start button that becomes Cancel, with the job's progress and outcome under it."""

from collections.abc import Callable

import qt
import slicer

from ...core.errors import InputError
from ...core.progress import Event, Notice, Progress, describe_duration
from ..worker import dependencies
from ..worker.job import Cancelled, Job
from ..worker.process import WorkerError
from . import controls

_MAX_NOTICES = 5


class JobButton:
    """`start` returns the job, or None if the user declined. `done` gets it once it has succeeded."""

    def __init__(self, text: str, name: str, start: Callable[[], Job | None], done: Callable[[Job], object]) -> None:
        self.job: Job | None = None
        self._text, self._start, self._done = text, start, done
        self._notices: list[str] = []
        self.button = controls.button(text, name, self._clicked)
        self.status = controls.Note(f"{name}Status")
        self.notices = controls.Note(f"{name}Notices")
        self._bar = controls.named(qt.QProgressBar(), f"{name}Progress")
        self._bar.setTextVisible(False)
        self._bar.hide()
        self.widget = controls.form(self.button, self._bar, self.status.widget, self.notices.widget)

    def run(self, start: Callable[[], Job | None] | None = None) -> None:
        """Does nothing while a job is running."""
        if self.job:
            return
        self.clear()
        try:
            job = (start or self._start)()
        except (InputError, WorkerError) as error:
            self.status.warn(str(error))
            return
        if job:
            self.job = job
            self.button.setText("Cancel")
            self._show_busy("Starting…")
            job.listen(self._report).then(self._ended)

    def packages_ready(self, engine: str = "torch") -> bool:
        """Installs what is missing after one confirmation. False if the user declines."""
        missing = dependencies.missing(engine)
        if not missing:
            return True
        size = " PyTorch is a download of up to several gigabytes." if any("torch" in item for item in missing) else ""
        if not controls.confirm(
            f"SimpleBAD needs these Python packages: {', '.join(missing)}.\n\n"
            f"Download and install them now?{size} Slicer's own packages stay as they are."
        ):
            return False
        self._show_busy("Installing packages. This can take many minutes, and the Python console shows the progress.")
        self.button.setEnabled(False)
        slicer.app.processEvents()
        try:
            dependencies.install(missing)
        finally:
            self.button.setEnabled(True)
            self._bar.hide()
            self.clear()
        return True

    def _show_busy(self, text: str) -> None:
        self._bar.setRange(0, 0)
        self._bar.show()
        self.status.inform(text)

    def clear(self) -> None:
        self._notices = []
        self.status.inform("")
        self.notices.inform("")

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def _clicked(self) -> None:
        if self.job:
            self.cancel()
        else:
            self.run()

    def _report(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._bar.setRange(0, event.total if event.total > 1 else 0)
            self._bar.setValue(event.done)
            count = f": {event.done} of {event.total}" if event.total > 1 else "…"
            left = f", about {describe_duration(event.seconds_left)} left" if event.seconds_left else ""
            self.status.inform(f"{event.stage}{count}{left}")
        elif isinstance(event, Notice):
            self._notices.append(event.message)
            self.show_notices()

    def show_notices(self, except_in: str = "") -> None:
        """Leaves out those that the text `except_in` already gives."""
        self.notices.warn("\n".join([text for text in self._notices if text not in except_in][-_MAX_NOTICES:]))

    def _ended(self, job: Job) -> None:
        self.job = None
        self.button.setText(self._text)
        self._bar.hide()
        if job.error is None:
            self.status.inform("")
            self._done(job)
        elif isinstance(job.error, Cancelled):
            self.status.inform(str(job.error))
        else:
            self.status.warn(str(job.error))
            if not isinstance(job.error, InputError | WorkerError):
                raise job.error
