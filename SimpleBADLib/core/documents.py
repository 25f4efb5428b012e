"""Versioned JSON files, read into dataclasses with their types checked."""

import hashlib
import json
import types
from dataclasses import asdict, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from .atomic import replacing_file
from .errors import InputError
from .version import SOFTWARE

_hints_of = cache(get_type_hints)  # a record may hold hundreds of findings


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def write_document(path: Path, document: Any, version: int) -> None:
    content = {"format": version, "software": SOFTWARE, **asdict(document)}
    with replacing_file(path) as partial:
        partial.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_document[T](path: Path, kind: type[T], version: int) -> T:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > version:
            raise InputError(
                f"{path} has format {content['format']}, from a newer SimpleBAD. "
                f"This one reads up to format {version}: update SimpleBAD."
            )
        return from_plain(kind, content)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def from_plain(kind: Any, value: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is types.UnionType:  # always `X | None`
        return None if value is None else from_plain(arguments[0], value)
    expected: Any = dict if is_dataclass(kind) else (int, float) if kind is float else origin or kind
    if not isinstance(value, expected):
        raise TypeError(f"unexpected value {value!r:.40}")
    if origin is list:
        return [from_plain(arguments[0], item) for item in value]
    if origin is dict:
        return {key: from_plain(arguments[1], item) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        hints = _hints_of(kind)
        return kind(**{name: from_plain(hints[name], item) for name, item in value.items() if name in hints})
    return value
