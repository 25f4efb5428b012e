"""Writes that appear whole or not at all.

Work goes into a hidden partial folder, whose name begins with a prefix that tells its target.
"""

import errno
import os
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError
from .truncation import require_whole_files

PARTIAL_PREFIX = ".partial-"
LOCK_SUFFIX = "lock"

_READY_SUFFIX = "ready"  # a whole result, whose files are moving into place
_LAST = ".last"  # within it, the folder of the file that moves last
NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_NO_RIGHT = (errno.EACCES, errno.EPERM, errno.EROFS)
_RETRY_SECONDS = (0.02, 0.1, 0.4, 1, 2, 4)


def partial_prefix(target: Path) -> str:
    return f"{PARTIAL_PREFIX}{zlib.crc32(os.fsencode(target.resolve().name)):08x}-"


def remove_partial(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def clear_partial_folders(target: Path, keep_lock: bool = False) -> None:
    """Completes or removes what a killed writer of `target` left. The caller makes sure that no other is at work."""
    prefix = partial_prefix(target)
    for folder in (target.resolve().parent, target):
        for partial in list(folder.glob(prefix + "*")):
            if partial == target / (prefix + _READY_SUFFIX):
                _move_into_place(partial)
            elif not (keep_lock and partial.name == prefix + LOCK_SUFFIX):
                remove_partial(partial)


def refuse_existing(path: Path) -> None:
    """Only an empty folder may be in the way of an output."""
    if path.exists() and not (path.is_dir() and all(entry.name.startswith(PARTIAL_PREFIX) for entry in path.iterdir())):
        raise InputError(f"{path} already exists, and nothing is overwritten. Choose another output or remove it.")


def inner_folder(parent: Path, name: str) -> Path:
    """The folder for a name that came from the user's data, which must not lead out of `parent`."""
    if name in ("", "..") or Path(name).name != name or name.startswith(PARTIAL_PREFIX):
        raise InputError(f"{name!r} cannot name a folder in {parent}.")
    return parent / name


@contextmanager
def writing_to(target: Path, hidden: Path) -> Iterator[None]:
    """Makes an error name the user's `target`, not the `hidden` file or folder that is written for its sake."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            advice = "the disk is full. Make room and run again"
        elif error.errno in _NO_RIGHT and str(error.filename).startswith(str(hidden)):
            advice = "its folder is read-only, or in use. Choose another"
        else:
            raise
        raise OSError(error.errno, f"{target} cannot be written: {advice}.") from error


def move(source: Path, target: Path) -> Path:
    """On Windows a virus scanner holds a new file for a moment, and its folder cannot be renamed meanwhile."""
    for pause in _RETRY_SECONDS:
        with suppress(PermissionError):
            return source.replace(target)
        time.sleep(pause)
    return source.replace(target)


@contextmanager
def partial_folder(folder: Path, target: Path, mode: int = 0o777) -> Iterator[Path]:
    partial = folder / f"{partial_prefix(target)}{uuid.uuid4().hex[:8]}"
    try:
        with writing_to(target, partial):
            partial.mkdir(mode, parents=True)
            yield partial
    finally:
        remove_partial(partial)


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """A temporary path with the same name, which takes the place of `path` on success."""
    with partial_folder(path.parent, path) as partial:  # a folder, as some writers make temporary files of their own
        yield partial / path.name
        require_whole_files(partial)
        move(partial / path.name, path)


@contextmanager
def new_folder(path: Path, last: str = "", private: bool = False) -> Iterator[Path]:
    """A temporary folder whose content appears in `path` on success, overwriting nothing.

    A new `path` appears in one step. Into an existing one the files move singly, ending with `last`, whose presence
    therefore marks a whole result. If that is cut off, `clear_partial_folders` completes it.
    """
    if path.exists() and not path.is_dir():
        refuse_existing(path)
    with partial_folder(path if path.is_dir() else path.parent, path, 0o700 if private else 0o777) as partial:
        yield partial
        require_whole_files(partial)
        if not path.exists():
            move(partial, path)
            return
        for entry in partial.iterdir():
            refuse_existing(path / entry.name)
        (partial / _LAST).mkdir()
        if last:
            move(partial / last, partial / _LAST / last)
        _move_into_place(move(partial, path / (partial_prefix(path) + _READY_SUFFIX)))


def _move_into_place(ready: Path) -> None:
    for entry in [*(entry for entry in ready.iterdir() if entry.name != _LAST), *(ready / _LAST).glob("*")]:
        refuse_existing(ready.parent / entry.name)
        move(entry, ready.parent / entry.name)
    remove_partial(ready)
