"""Chooses the device, and repeats work on the CPU when a GPU fails."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from ..core.errors import InputError
from ..core.notices import WARNING, Notice
from ..core.progress import Listener

_REDUCED_PRECISION: tuple[tuple[object, str], ...] = (
    (torch.backends.cuda.matmul, "allow_tf32"),
    (torch.backends.cudnn, "allow_tf32"),
    (torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),  # PM adds up millions of products
)
_precision_lock = threading.Lock()
_callers_settings: list[list[bool]] = []  # once for each thread at work


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"{name!r} is not a valid device. Choose from auto, cpu, cuda and cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"The device {name} is not available to this build of torch. Choose cpu or auto.")
    return device


@contextmanager
def _full_precision() -> Iterator[None]:
    """TF32 has ten bits, which would move a point at the head's edge by a twentieth of a millimetre.

    The settings are the whole process's, so the last thread to leave restores the caller's.
    """
    with _precision_lock:
        before = [getattr(backend, name) for backend, name in _REDUCED_PRECISION]
        _callers_settings.append(_callers_settings[0] if _callers_settings else before)
        for backend, name in _REDUCED_PRECISION:
            setattr(backend, name, False)
    try:
        yield
    finally:
        with _precision_lock:
            before = _callers_settings.pop()
            for (backend, name), value in zip(_REDUCED_PRECISION, before, strict=True):
                setattr(backend, name, value and not _callers_settings)


def on_device[T](name: str, work: Callable[[torch.device], T], listener: Listener) -> T:
    """Every verb resumes from what it has finished, so repeating it loses little."""
    device = choose_device(name)
    if device.type == "cpu":
        return work(device)
    try:
        with _full_precision():
            return work(device)
    except RuntimeError as error:
        if not re.search("cuda|cudnn|cublas|cusolver", str(error), re.IGNORECASE):
            raise
        listener(
            Notice("gpu_failed", WARNING, f"The GPU failed ({str(error).splitlines()[0]}). Continuing on the CPU.")
        )
    return work(torch.device("cpu"))
