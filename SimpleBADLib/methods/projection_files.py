"""PM's training maps on disk, read a file at a time so that memory does not grow with the cohort."""

from collections.abc import Iterator

import torch

from ..core.errors import InputError
from .files import ModelFiles

_BYTES_PER_FILE = 1 << 27


class MapFiles:
    def __init__(self, files: ModelFiles, file_count: int = 0) -> None:
        self._files, self.file_count = files, file_count
        self._pending: list[torch.Tensor] = []

    def append(self, maps: torch.Tensor) -> None:
        self._pending.append(maps)
        if len(self._pending) * maps.nbytes >= _BYTES_PER_FILE:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            pieces = {f"{index:06d}": maps for index, maps in enumerate(self._pending)}
            self._files.save(f"pm-maps-{self.file_count:05d}", pieces, private=True, file=self.file_count)
            self._pending, self.file_count = [], self.file_count + 1

    def __iter__(self) -> Iterator[torch.Tensor]:
        for index in range(self.file_count):
            pieces, details = self._files.read(name := f"pm-maps-{index:05d}", private=True)
            if details.get("file") != index:
                raise InputError(f"{name} in {self._files.private} has been renamed.")
            yield from pieces.values()
