"""Chooses the device, and repeats work on the CPU when a GPU fails."""

import re
from collections.abc import Callable
from typing import TypeVar

import torch

from ..core.errors import InputError
from ..core.progress import Listener, Notice

T = TypeVar("T")


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"{name!r} is not a valid device. Choose from auto, cpu, cuda and cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"The device {name} is not available to this build of torch. Choose cpu or auto.")
    return device


def _keep_full_precision() -> None:
    """TF32 has ten bits, which would move a point at the head's edge by a twentieth of a millimetre.

    The settings are the whole process's, and stay, since other threads may still be working.
    """
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False  # PM adds up millions of products


def on_device(name: str, work: Callable[[torch.device], T], listener: Listener) -> T:
    """Every verb resumes from what it has finished, so repeating it loses little."""
    device = choose_device(name)
    if device.type == "cpu":
        return work(device)
    _keep_full_precision()
    try:
        return work(device)
    except RuntimeError as error:
        if not re.search("cuda|cudnn|cublas|cusolver", str(error), re.IGNORECASE):
            raise
        listener(Notice(f"The GPU failed ({str(error).splitlines()[0]}). Continuing on the CPU."))
    return work(torch.device("cpu"))
