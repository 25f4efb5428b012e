"""Errors that users can act on."""

import re
from pathlib import Path


class InputError(Exception):
    """Unusable input. The message names the file and the cause, and is shown without a traceback."""


class RegistrationError(InputError):
    """The reference sequence could not be aligned to the template."""

    def __init__(self, message: str, picture: Path | None = None) -> None:
        super().__init__(message)
        self.picture = picture


class OutOfMemoryError(InputError):
    """One study needs more memory than there is."""


def is_out_of_memory(error: Exception) -> bool:
    """torch, ITK and threads tell of it in words only. A GPU's memory is not meant."""
    words = "(can't|cannot|failed to) allocate memory|bad_alloc|can't start new thread|could not create a primitive"
    return isinstance(error, MemoryError) or re.search(words, str(error), re.IGNORECASE) is not None
