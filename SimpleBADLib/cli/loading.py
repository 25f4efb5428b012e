"""Imports a verb for a process of our own, whose garbage collector we may tune."""

import gc
import importlib
import sys
from collections.abc import Callable
from typing import Any


def load_verb(name: str) -> Callable[..., Any]:
    """Modules never become garbage. Searching torch's for it, at import and again at exit, takes about a second."""
    module = f"SimpleBADLib.verbs.{name}"
    if module not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(module)
            gc.freeze()
        finally:
            gc.enable()
    return getattr(sys.modules[module], name)
