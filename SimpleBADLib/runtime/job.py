"""What a verb does to each study of a cohort."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..core.errors import InputError, OutOfMemoryError, is_out_of_memory
from .locks import sole_writer_of


class Job(ABC):
    """It is picklable, and safe to repeat and to call from several threads.

    It writes what is large, and its outcome is small and has `notices`. On a cluster, the devices and models that it
    holds become the worker's own.
    """

    @property
    def fills_the_machine(self) -> bool:
        return False

    def image_count(self, study: Any) -> int:
        """Tells how many studies fit in memory at once."""
        return 1

    @abstractmethod
    def read(self, study: Any) -> Any:
        """Its inputs. This runs while other studies are computed."""

    @abstractmethod
    def target(self, inputs: Any) -> Path:
        """The file or folder that it writes."""

    @abstractmethod
    def recall(self, inputs: Any, target: Path) -> Any:
        """The outcome, if the work is already done, or else None."""

    @abstractmethod
    def make(self, inputs: Any, target: Path) -> Any: ...

    def finish(self, inputs: Any) -> Any:
        """Of two runs, the second waits and finds the work done."""
        target = self.target(inputs)
        with sole_writer_of(target, wait=True):
            return self.recall(inputs, target) or self.make(inputs, target)


def attempt(read: Callable[[Any], Any], finish: Callable[[Any], Any], study: Any) -> Any:
    """The outcome, or the InputError that is this study's alone."""
    try:
        return finish(read(study))
    except InputError as error:
        return error
    except (MemoryError, RuntimeError, OSError) as error:
        if not is_out_of_memory(error):
            raise
        return OutOfMemoryError("There is too little memory for this study. Close other programs, or crop its scans.")
