"""safetensors files with a checksum, since a damaged model must not give a quietly wrong map."""

import errno
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ..core.atomic import replacing_file
from ..core.errors import InputError


def _checksum(tensors: Mapping[str, torch.Tensor]) -> str:
    """The sum of all 64-bit words, which runs at the speed of memory."""
    total = 0
    for tensor in tensors.values():
        data = tensor.numpy().reshape(-1).view(np.uint8)
        whole = len(data) // 8 * 8
        total += int(data[:whole].view("<u8").sum()) + int(data[whole:].sum())
    return f"{total % 2**64:016x}"


def save_tensors(path: Path, tensors: Mapping[str, torch.Tensor], details: Any = None) -> None:
    """`details` is anything that JSON can hold."""
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing_file(path) as partial:
        partial.touch()
        usual_mode = partial.stat().st_mode  # safetensors writes for its owner only, and a model is to be shared
        try:
            save_file(stored, partial, {"checksum": _checksum(stored), "details": json.dumps(details)})
        except SafetensorError as error:
            # Its errors carry the system's number only in their text.
            number = re.search(r"os error (\d+)", str(error))
            raise OSError(int(number[1]) if number else errno.EIO, f"{path} cannot be written: {error}") from error
        partial.chmod(usual_mode)


def load_tensors(path: Path, verify: bool = True) -> tuple[dict[str, torch.Tensor], Any]:
    """The tensors, mapped from the file for as long as they live, and the details."""
    try:
        with safe_open(path, "pt") as file:
            tensors, metadata = {name: file.get_tensor(name) for name in sorted(file.keys())}, file.metadata()
        if verify and metadata["checksum"] != _checksum(tensors):
            raise ValueError("its checksum is wrong")
        return tensors, json.loads(metadata["details"])
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged ({error}).") from error
