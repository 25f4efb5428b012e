"""The user's cache of aligned training studies and checkpoints. It holds patient data."""

import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from ..core.atomic import PARTIAL_PREFIX, partial_prefix, remove_partial, writing_to
from ..core.errors import InputError
from ..core.estimates import describe_bytes
from ..runtime.locks import holding

_DEFAULT_GIGABYTES = 20
_CLOCK_STEP_SECONDS = 2  # of a file's time, on the coarsest disks
# The folder may be one that the user also keeps files in, so nothing is removed but what has these names.
_OWN_NAMES = re.compile(rf"[0-9a-f]{{24}}\.safetensors|registration-failed-.*\.png|{re.escape(PARTIAL_PREFIX)}.*")


@dataclass(frozen=True)
class CacheState:
    folder: Path
    files: int
    size: int  # in bytes, like the limit
    limit: int

    def __str__(self) -> str:
        return f"{self.folder}: {self.files} files, {describe_bytes(self.size)} of {describe_bytes(self.limit)}"


class Cache:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        named = folder or os.environ.get("SIMPLEBAD_CACHE")
        chosen, self._keeps = named or platformdirs.user_cache_dir("SimpleBAD", False), bool(named)
        self.folder, self.limit = Path(chosen).expanduser(), _limit()
        self.aligned, self.checkpoints, self.pictures, self._runs = (
            self.folder / name for name in ("aligned", "checkpoints", "pictures", "runs")
        )

    def state(self) -> CacheState:
        sizes = [status.st_size for _, status in self._files()]
        return CacheState(self.folder, len(sizes), sum(sizes), self.limit)

    @contextmanager
    def lease(self) -> Iterator["Lease"]:
        """For the length of one training. An interrupted one keeps its files, since the rerun needs them."""
        start = time.time() - _CLOCK_STEP_SECONDS
        try:
            with self._pins() as pins:
                yield Lease(self, pins)
        except InputError:
            self._tidy(start)
            raise
        self._tidy(start)

    def _tidy(self, start: float) -> None:
        """A cache that the user did not name keeps no images, but for the pictures that this run's messages name."""
        if self._keeps:
            self.trim(self.limit)
            return
        self.trim(
            0,
            lambda file: (
                file.parent == self.checkpoints or (file.parent == self.pictures and file.stat().st_mtime >= start)
            ),
        )

    @contextmanager
    def _pins(self) -> Iterator[Path]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for part in (self.aligned, self.checkpoints, self.pictures, self._runs):
            part.mkdir(mode=0o700, exist_ok=True)
            with suppress(PermissionError):  # a disk without modes
                part.chmod(0o700)
        with writing_to(self.folder, self._runs):
            self.trim(None)
        pins = self._runs / uuid.uuid4().hex
        with holding(pins.with_suffix(".lock"), -1):
            try:
                pins.mkdir()
                yield pins
            finally:
                remove_partial(pins)

    def trim(self, limit: int | None, spared: Callable[[Path], bool] = lambda file: False) -> None:
        """Removes what dead runs left and, down to `limit` bytes, the files that have gone unused for longest."""
        with self.lock():
            pinned = self._pinned()
            for entry in self._entries():
                # A picture has no pin, so its partial is dead for certain only while nothing runs.
                in_use = bool(pinned) if entry.parent == self.pictures else entry.name.startswith(pinned)
                if entry.name.startswith(PARTIAL_PREFIX) and not in_use:
                    remove_partial(entry)
            # A checkpoint may be days of work, so it goes last.
            files = sorted(self._files(), key=lambda file: (file[0].parent == self.checkpoints, file[1].st_mtime_ns))
            size = sum(status.st_size for _, status in files)
            for file, status in files:
                if limit is not None and size > limit and not (partial_prefix(file).startswith(pinned) or spared(file)):
                    discard(file)
                    size -= status.st_size

    def lock(self) -> FileLock:
        return FileLock(self._runs / "pinning")

    def _pinned(self) -> tuple[str, ...]:
        for lock in list(self._runs.glob("?" * 32 + ".lock")):
            with suppress(Timeout), holding(lock, 0):
                remove_partial(lock.with_suffix(""))
        return tuple(pin.name for pin in self._runs.glob(f"*/{PARTIAL_PREFIX}*"))

    def _entries(self) -> list[Path]:
        parts = (self.aligned, self.checkpoints, self.pictures)
        return [entry for part in parts for entry in part.glob("*") if _OWN_NAMES.fullmatch(entry.name)]

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        for entry in self._entries():
            with suppress(FileNotFoundError):
                if not entry.name.startswith(PARTIAL_PREFIX):
                    yield entry, entry.stat()


@dataclass(frozen=True)
class Lease:
    """The files that one running training needs, each marked by an empty file in `pins`."""

    cache: Cache
    pins: Path

    def pin(self, file: Path) -> Path:
        """Keeps a file, present or still to be written, until the training ends."""
        with self.cache.lock():
            (self.pins / partial_prefix(file)).touch()
            with suppress(FileNotFoundError):
                os.utime(file)
        return file


def _limit() -> int:
    text = os.environ.get("SIMPLEBAD_CACHE_GB") or str(_DEFAULT_GIGABYTES)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise InputError(f"SIMPLEBAD_CACHE_GB is {text!r}. Give a number of gigabytes, such as 50.")
    return int(float(text) * 1e9)


def discard(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is still mapped
        path.unlink()
