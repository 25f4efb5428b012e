"""The process that runs the command line for the panel. One stays ready between jobs."""

import contextlib
import json
import os
import shutil
import signal
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import qt
import slicer

from ...core.atomic import remove_partial
from ...core.progress import Event, Started, from_json_line
from .. import settings
from . import own_packages

_LIBRARY_PARENT = Path(__file__).resolve().parents[3]
_PATIENCE_SECONDS = 5
_IDLE_MINUTES = 15

_Launch = tuple[str, dict[str, str]]  # the Python program, and its environment

_idle: "Worker | None" = None


class WorkerError(Exception):
    """The worker crashed or could not start."""


def private_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="SimpleBAD-", dir=slicer.app.temporaryPath))


def take() -> "Worker":
    """The idle worker, unless it has died or a new one would be started differently."""
    global _idle
    launch = _launch()
    if _idle and not (_idle.launch == launch and _idle.is_alive()):
        end_idle()
    taken, _idle = _idle or Worker(launch), None
    taken.wake()
    return taken


def put_back(worker: "Worker") -> None:
    global _idle
    if worker.launch != _launch():
        worker.end()
        return
    end_idle()
    _idle = worker
    worker.rest()


def warm_up() -> None:
    """Has the engine loaded in the background. Whatever goes wrong with that is for the next job to report."""
    with contextlib.suppress(WorkerError):
        worker = take()
        worker.send([])
        put_back(worker)


def end_idle() -> None:
    global _idle
    ending, _idle = _idle, None
    if ending:
        ending.end()


def _launch() -> _Launch:
    if own_python := settings.PYTHON.get():
        # Slicer's own variables would point another Python at Slicer's packages.
        return own_python, slicer.util.startupEnvironment()
    return shutil.which("PythonSlicer") or "PythonSlicer", dict(os.environ)


def _python_options() -> list[str]:
    if folder := own_packages.folder():
        # Slicer's launcher would put its own packages ahead of any in PYTHONPATH.
        run = "runpy.run_module('SimpleBADLib', run_name='__main__')"
        return ["-c", f"import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); {run}", str(folder)]
    return ["-m", "SimpleBADLib"]


class Worker:
    """A running `simplebad serve`. It also ends if Slicer crashes, since its input then closes."""

    def __init__(self, launch: _Launch) -> None:
        self.launch = launch
        self.pid: int | None = None
        self.other_output: deque[str] = deque(maxlen=40)
        self._unread = b""
        self._temporary = private_folder()
        self._idle_timer = qt.QTimer()
        self._idle_timer.connect("timeout()", end_idle)
        python, variables = launch
        own = {"PYTHONUTF8": "1", **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._temporary))}
        environment = qt.QProcessEnvironment()
        for name, value in (variables | own).items():
            environment.insert(name, value)
        self._process = qt.QProcess()
        self._process.setProcessEnvironment(environment)
        self._process.setWorkingDirectory(str(_LIBRARY_PARENT))  # where -m looks first
        self._process.start(python, [*_python_options(), "serve"])
        if not self._process.waitForStarted():
            remove_partial(self._temporary)
            raise WorkerError(f"{python} could not be started: {self._process.errorString()}")

    def send(self, arguments: Sequence[str]) -> None:
        self._process.write(f"{json.dumps(list(arguments))}\n".encode())
        self._process.waitForBytesWritten(0)  # or the line would wait for the event loop

    def is_alive(self) -> bool:
        self._process.waitForFinished(0)  # Qt otherwise learns of the end only in the event loop
        return self._process.state() != qt.QProcess.NotRunning

    def wait_for_output(self, milliseconds: int) -> None:
        self._process.waitForReadyRead(milliseconds)

    def read(self) -> list[Event]:
        """The events since the last call. All else goes into `other_output`."""
        *lines, self._unread = (self._unread + self._process.readAllStandardOutput().data()).split(b"\n")
        events = []
        for line in (line.decode(errors="replace").rstrip() for line in lines):
            if event := from_json_line(line):
                events.append(event)
                self.pid = event.pid if isinstance(event, Started) else self.pid
            elif line:
                self.other_output.append(line)
        self.other_output.extend(self._process.readAllStandardError().data().decode(errors="replace").splitlines())
        return events

    def wake(self) -> None:
        self._idle_timer.stop()
        self._temporary.mkdir(0o700, parents=True, exist_ok=True)  # the system may have cleared up meanwhile

    def rest(self) -> None:
        """Drops what the last job left, which may be a patient's."""
        self.other_output.clear()
        for entry in list(self._temporary.glob("*")):
            remove_partial(entry)
        self._idle_timer.start(round(_IDLE_MINUTES * 60_000))

    def end(self) -> None:
        self._idle_timer.stop()
        # Killing the process would end only Slicer's launcher, so the worker has to name itself first.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        self.read()
        while self.pid is None and self.is_alive() and time.monotonic() < deadline:
            self.wait_for_output(50)
            self.read()
        if self.pid is not None and self.is_alive():
            with contextlib.suppress(OSError):  # it has just ended by itself
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._process.closeWriteChannel()
        if self.is_alive() and not self._process.waitForFinished(_PATIENCE_SECONDS * 1000):
            self._process.kill()
        remove_partial(self._temporary)
