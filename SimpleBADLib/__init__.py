"""SimpleBAD shows where a head MRI departs from normal. For research, not diagnosis.

Each verb is imported on first use, so that importing the package loads neither torch nor ants.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .core.errors import InputError, RegistrationError
from .core.version import VERSION as __version__

if TYPE_CHECKING:
    from .verbs.cache import cache
    from .verbs.convert import convert
    from .verbs.demo import demo
    from .verbs.detect import detect
    from .verbs.evaluate import evaluate
    from .verbs.export import export
    from .verbs.info import info
    from .verbs.inspect import inspect
    from .verbs.register import register
    from .verbs.train import train

__all__ = [
    "InputError",
    "RegistrationError",
    "__version__",
    "cache",
    "convert",
    "demo",
    "detect",
    "evaluate",
    "export",
    "info",
    "inspect",
    "register",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".verbs.{name}", __name__), name)
