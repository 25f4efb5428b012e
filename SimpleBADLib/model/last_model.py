"""Keeps a model open between the commands of a lasting worker."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.model_card import private_folder
from ..core.options import PathLike

if TYPE_CHECKING:  # a worker that only inspects needs no torch
    import torch

    from .model import Model

_MAPPING_LOCKS_FILES = os.name == "nt"

_keeping = False
_last: "tuple[object, Model] | None" = None


@contextmanager
def keeping_last_model() -> Iterator[None]:
    """Outside of this, a model's memory and files are released as soon as its user has returned."""
    global _keeping
    _keeping = True
    try:
        yield
    finally:
        _keeping = False
        forget_model()


def forget_model() -> None:
    global _last
    _last = None


def open_model(model: PathLike, device: "torch.device") -> "Model":
    from .model import Model

    global _last
    if isinstance(model, Model) and model.device == device:
        return model
    folder = Path(model).expanduser()
    # On the CPU a model maps its files, which on Windows nobody could then replace or remove.
    if not _keeping or (_MAPPING_LOCKS_FILES and device.type == "cpu"):
        return Model(folder, device)
    state = folder.absolute(), device, _state_of_files(folder)
    if _last is None or _last[0] != state:
        forget_model()  # first, so that two never share the memory
        _last = state, Model(folder, device)
    return _last[1]


def _state_of_files(folder: Path) -> dict[Path, tuple[int, ...]]:
    found = {file: file.stat() for part in (folder, private_folder(folder)) for file in part.glob("[!.]*")}
    return {file: (own.st_ino, own.st_size, own.st_mtime_ns, own.st_ctime_ns) for file, own in found.items()}
