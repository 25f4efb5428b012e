"""Private folders for passing copies of scans. None outlasts its use or, after a kill, the next one's start."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "simplebad-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    parent = Path(tempfile.gettempdir())
    for other in parent.glob(f"{_PREFIX}*/"):
        with suppress(OSError), _held(other):  # a live run's lock times out, and another user's is refused
            pass
    with _held(parent / f"{_PREFIX}{uuid.uuid4().hex}") as folder:
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def _held(folder: Path) -> Iterator[Path]:
    """Removes the folder at the end. The lock lies beside it, so that it can be taken before the folder is made."""
    lock = folder.with_name(f"{folder.name}.lock")
    held = FileLock(lock, timeout=0, mode=0o600)
    held.acquire()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        held.release()
        with suppress(OSError):
            lock.unlink()
