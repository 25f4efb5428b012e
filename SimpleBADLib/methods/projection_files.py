"""PM's training maps on disk, read a file at a time so that memory does not grow with the cohort."""

from collections.abc import Iterator
from pathlib import Path

import torch

from ..core.errors import InputError
from ..io.tensor_files import load_tensors, save_tensors

_BYTES_PER_FILE = 1 << 27


class MapFiles:
    def __init__(self, folder: Path, model_id: str, file_count: int = 0) -> None:
        self._folder, self._model_id = folder, model_id
        self.file_count = file_count
        self._pending: list[torch.Tensor] = []
        self._verified = False

    def _path(self, index: int) -> Path:
        return self._folder / f"pm-maps-{index:05d}.safetensors"

    def _details(self, index: int) -> dict[str, str | int]:
        return {"model": self._model_id, "file": index}

    def append(self, maps: torch.Tensor) -> None:
        self._pending.append(maps)
        if len(self._pending) * maps.nbytes >= _BYTES_PER_FILE:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            pieces = {f"{index:06d}": maps for index, maps in enumerate(self._pending)}
            save_tensors(self._path(self.file_count), pieces, self._details(self.file_count))
            self._pending, self.file_count = [], self.file_count + 1

    def __iter__(self) -> Iterator[torch.Tensor]:
        for index in range(self.file_count):
            pieces, details = load_tensors(self._path(index), verify=not self._verified)
            if details != self._details(index):
                raise InputError(f"{self._path(index)} belongs to another model, or has been renamed.")
            yield from pieces.values()
        self._verified = True
