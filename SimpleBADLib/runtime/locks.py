"""Keeps two runs off one output, and removes what dead runs left. The system frees the lock of a killed process."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.atomic import LOCK_SUFFIX, PARTIAL_PREFIX, clear_partial_folders, partial_prefix, remove_partial, writing_to
from ..core.errors import InputError

_PATIENCE_SECONDS = 0.5  # another run's sweep holds a lock for a moment
_UNLOCKED_LIFE_SECONDS = 86400  # writes without a lock take seconds


@contextmanager
def holding(file: Path, seconds: float) -> Iterator[None]:
    """Holds a lock whose file is there only meanwhile. Raises Timeout after `seconds`, unless they are negative."""
    while True:
        with FileLock(file, timeout=seconds):
            if file.exists():  # or else its last holder removed it while we were taking it
                try:
                    yield
                finally:
                    with suppress(OSError):  # on Windows the release removes it
                        file.unlink()
                return


@contextmanager
def sole_writer_of(target: Path, wait: bool = False) -> Iterator[Path]:
    """Locks a file or folder, clears up after its last writer, and gives the lock's file.

    The lock lies beside the target, so it holds among users and machines that share the disk.
    """
    place = target.resolve().parent
    with writing_to(target, Path(place.anchor)):
        place.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not os.access(place, os.W_OK):
        place = target
    file = place / (partial_prefix(target) + LOCK_SUFFIX)
    with ExitStack() as stack:
        try:
            with writing_to(target, file):
                stack.enter_context(holding(file, -1 if wait else _PATIENCE_SECONDS))
        except Timeout:
            raise InputError(f"Another run is writing {target}.") from None
        clear_partial_folders(target, keep_lock=True)
        yield file


def sweep(folder: Path) -> None:
    """Removes the partial outputs in a folder that no living run is writing, since they hold patient data."""
    for partial in list(folder.glob(f"{PARTIAL_PREFIX}*-*")):
        prefix = partial.name.rpartition("-")[0] + "-"
        lock = folder / (prefix + LOCK_SUFFIX)
        with suppress(OSError):  # it is in use, gone, or another user's
            if partial == lock:
                with holding(lock, 0):
                    for left in set(folder.glob(prefix + "*")) - {lock}:
                        remove_partial(left)
            elif not lock.exists() and time.time() - partial.stat().st_mtime > _UNLOCKED_LIFE_SECONDS:
                remove_partial(partial)
