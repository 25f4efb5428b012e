"""The JSON and .bval files that BIDS and dcm2niix put beside an image."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import InputError
from .sequences import shell_of, without_suffix

_BIDS_DEPTH = 4  # the data set, a subject, a session, a data type


def _applying_to(image: Path, extension: str) -> list[Path]:
    """The most specific last. In BIDS, a file further up applies to every image that has all parts of its name."""
    stem, inherited = without_suffix(image.name), list[Path]()
    if re.fullmatch(r"sub-.*_[A-Za-z0-9]+", stem):
        *entities, suffix = stem.split("_")
        for folder in image.absolute().parents[:_BIDS_DEPTH]:
            fitting = [file for file in folder.glob(f"*{suffix}{extension}") if _fits(file, {*entities, suffix})]
            inherited = sorted(fitting, key=lambda file: len(file.name)) + inherited
            if not (folder.name.startswith(("sub-", "ses-")) or folder.parent.name.startswith(("sub-", "ses-"))):
                break
    beside = image.with_name(stem + extension)
    return inherited + ([beside] if beside.is_file() else [])


def _fits(sidecar: Path, parts: set[str]) -> bool:
    return parts.issuperset(sidecar.stem.split("_"))


def read_sidecar(image: Path) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for file in _applying_to(image, ".json"):
        with suppress(OSError, ValueError, TypeError):  # it only adds to what the name says
            fields |= json.loads(file.read_bytes())
    return fields


def number_in(fields: dict[str, Any], key: str) -> float | None:
    with suppress(KeyError, ValueError, TypeError):
        if math.isfinite(number := float(fields[key])):
            return number
    return None


def read_b_values(image: Path) -> list[float]:
    """One for each volume, or none without a .bval file."""
    files = _applying_to(image, ".bval")
    try:
        return (
            [shell_of(float(word)) for word in re.split(rb"[\s,;]+", files[-1].read_bytes()) if word] if files else []
        )
    except (ValueError, OverflowError) as error:
        raise InputError(f"{files[-1]} is not a list of b-values.") from error
