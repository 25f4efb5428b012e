"""One run of the command line in a worker process."""

import logging
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import qt
import slicer

from ...core.atomic import clear_partial_folders
from ...core.errors import InputError
from ...core.progress import EXIT_DONE, EXIT_SOME_FAILED, Failure, Finished, Listener
from . import dependencies, process
from .process import WorkerError

_POLL_MILLISECONDS = 20

_running: list["Job"] = []


class Cancelled(Exception):
    """The job was ended before it finished."""


def end_all(reason: str) -> None:
    """Leaves no process."""
    for job in list(_running):
        job.cancel(reason)
    process.end_idle()


class Job[T]:
    """Work in progress. Block with `wait`, or pass callbacks to `listen` and `then`.

    `arguments` gets a private scratch folder, which lasts until `collect` has turned it into the job's value.
    `outputs` are the folders that a killed worker would leave half-written. `engine` is that of the registration.
    """

    def __init__(
        self,
        arguments: Callable[[Path], Sequence[str]],
        collect: Callable[[Path], T],
        outputs: Iterable[Path] = (),
        engine: object = None,
    ) -> None:
        if missing := dependencies.missing(engine):
            raise InputError(f"SimpleBAD needs {', '.join(missing)}. Call installPackages() first.")
        self.finished = False
        self.error: Exception | None = None
        self.failures: list[Failure] = []
        self._collect, self._outputs = collect, list(outputs)
        self._listeners: list[Listener] = []
        self._callbacks: list[Callable[[Job[T]], None]] = []
        self._status: int | None = None  # until the command has ended in good order
        self._scratch = process.private_folder()
        try:
            command = [*arguments(self._scratch), "--progress", "json"]
            self._worker = process.take()
        except BaseException:
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise
        self._worker.send(command)
        # Polling serves `wait` too, and needs none of the signals that differ between Qt 5 and Qt 6.
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._poll)
        self._timer.start(_POLL_MILLISECONDS)
        _running.append(self)

    @property
    def pid(self) -> int | None:
        return self._worker.pid

    def listen(self, listener: Listener) -> "Job[T]":
        self._listeners.append(listener)
        return self

    def then(self, callback: "Callable[[Job[T]], None]") -> "Job[T]":
        """Calls back once the job has ended in any way. `job.wait()` then returns or raises at once."""
        if self.finished:
            callback(self)
        else:
            self._callbacks.append(callback)
        return self

    def wait(self) -> T:
        """The job's value, or its InputError, WorkerError or Cancelled. Views keep drawing meanwhile."""
        self.wait_until_finished()
        if self.error:
            raise self.error
        return self._value

    def wait_until_finished(self) -> None:
        while not self.finished:
            self._worker.wait_for_output(_POLL_MILLISECONDS)
            self._poll()
            slicer.app.processEvents()

    def cancel(self, reason: str = "Cancelled.") -> None:
        if not self.finished:
            self.error = Cancelled(reason)
            self._finish()

    def _poll(self) -> None:
        alive = self._worker.is_alive()
        for event in self._worker.read():
            if isinstance(event, Finished):
                self._status = event.status
                continue
            if isinstance(event, Failure):
                self.failures.append(event)
            for listener in list(self._listeners):
                listener(event)
        if (self._status is not None or not alive) and not self.finished:
            self._timer.stop()
            try:
                self._check_status()
                self._value = self._collect(self._scratch)
            except Exception as error:
                self.error = error
            self._finish()

    def _check_status(self) -> None:
        if self._status == EXIT_DONE:
            return
        if self._status == EXIT_SOME_FAILED and all(failure.study for failure in self.failures):
            return
        if self._status is not None and self.failures:
            raise InputError(self.failures[-1].message)
        output = self._worker.other_output
        logging.error("The SimpleBAD worker stopped:\n%s", "\n".join(output))
        raise WorkerError(
            "The computation stopped unexpectedly. If memory is short, close other programs or use a 2 mm model. "
            "If you compute on a GPU, choose the CPU under Expert settings. "
            f"Slicer's error log has the details.\n{output[-1] if output else ''}".rstrip()
        )

    def _finish(self) -> None:
        self.finished = True
        self._timer.stop()
        self._timer.disconnect("timeout()", self._poll)  # or PythonQt would keep the job, and its volumes, for good
        _running.remove(self)
        if self._status is None:
            self._worker.end()
        else:
            process.put_back(self._worker)
        shutil.rmtree(self._scratch, ignore_errors=True)
        if isinstance(self.error, Cancelled | WorkerError):
            for folder in self._outputs:
                clear_partial_folders(folder)
        del self._collect  # it refers to the job's volumes
        callbacks, self._callbacks, self._listeners = self._callbacks, [], []
        for callback in callbacks:
            callback(self)
