"""SimpleBAD shows where a head MRI departs from normal. For research, not diagnosis.

`examine` gives one study's `Result` in memory. The other verbs are those of the command line. Each name is imported
on first use, so that importing the package loads neither torch nor ants.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .core.errors import InputError, RegistrationError
from .core.method_kinds import register_method
from .core.notices import Notice
from .core.sequence_kinds import SequenceKind, register_sequence
from .core.version import VERSION as __version__

if TYPE_CHECKING:
    from .io.study import Study
    from .methods.protocol import Method, ScoreMap
    from .model.model import Model
    from .result.result import Result
    from .verbs.cache import cache
    from .verbs.convert import convert
    from .verbs.demo import demo
    from .verbs.detect import detect
    from .verbs.evaluate import evaluate
    from .verbs.examine import examine
    from .verbs.export import export
    from .verbs.info import info
    from .verbs.inspect import inspect
    from .verbs.outline import outline
    from .verbs.register import register
    from .verbs.train import train

_CLASSES = {
    "Method": "methods.protocol",
    "Model": "model.model",
    "Result": "result.result",
    "ScoreMap": "methods.protocol",
    "Study": "io.study",
}
__all__ = [
    "InputError",
    "Method",
    "Model",
    "Notice",
    "RegistrationError",
    "Result",
    "ScoreMap",
    "SequenceKind",
    "Study",
    "__version__",
    "cache",
    "convert",
    "demo",
    "detect",
    "evaluate",
    "examine",
    "export",
    "info",
    "inspect",
    "outline",
    "register",
    "register_method",
    "register_sequence",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_CLASSES.get(name, f'verbs.{name}')}", __name__), name)


def __dir__() -> list[str]:
    return __all__
