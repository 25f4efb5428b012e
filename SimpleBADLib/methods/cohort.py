"""The training studies, as methods read them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from ..alignment.normalisation import IntensityProfile, probe_indices
from ..io.tensor_files import load_tensors
from .blocks import uploaded

_PROFILE_STUDIES = 64


class Cohort(Protocol):
    """Normalised training studies, which need not fit in memory. NaN is masked or not covered."""

    @property
    def shape(self) -> tuple[int, ...]:
        """(studies, sequences, voxels)"""

    @property
    def studies_per_sequence(self) -> list[int]: ...

    def read(self, studies: slice, voxels: slice) -> torch.Tensor:
        """(studies, sequences, voxels) on the device that does the work. The caller must not change it."""


@dataclass(frozen=True, eq=False)
class TensorCohort:
    values: torch.Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def studies_per_sequence(self) -> list[int]:
        return self.values[:, :, :: self.shape[2] // 4096 + 1].isfinite().any(2).sum(0).tolist()

    def read(self, studies: slice, voxels: slice) -> torch.Tensor:
        return self.values[studies, :, voxels]


@dataclass(frozen=True)
class CachedStudy:
    id: str
    subject: str
    file: Path
    sequences: list[str]  # the rows of its values
    masked: bool
    prepared: list[str]  # the methods that keep something of it

    def tensors(self, method: str | None = None) -> dict[str, torch.Tensor]:
        """Its "values" and "lesion" in the region, or what a method's `prepare` returned."""
        tensors, prefix = load_tensors(self.file, verify=False)[0], f"{method}/" if method else ""
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


class CachedCohort:
    """The aligned studies as a `Cohort`, each matched to the cohort's intensity profile."""

    def __init__(self, studies: list[CachedStudy], sequences: list[str], voxels: int, device: torch.device) -> None:
        self.studies, self._device = studies, device
        self.shape = (len(studies), len(sequences), voxels)
        self._rows = [[sequences.index(name) for name in entry.sequences] for entry in studies]
        self.studies_per_sequence = [sum(name in entry.sequences for entry in studies) for name in sequences]
        probe = probe_indices(voxels)
        self.probes = torch.full((*self.shape[:2], len(probe)), torch.nan, device=device)
        for index, rows in enumerate(self._rows):
            self.probes[index, rows] = self.studies[index].tensors()["values"][:, probe].to(device).float()
        spread_out = np.linspace(0, len(studies) - 1, min(len(studies), _PROFILE_STUDIES)).round().astype(int)
        self.profile = IntensityProfile.fit(self.probes[spread_out.tolist()])
        self._matchings = [self.profile.matching(study, range(len(sequences))) for study in self.probes]
        for index, (scale, offset) in enumerate(self._matchings):
            lesion = self.studies[index].tensors()["lesion"][probe].to(device)
            self.probes[index].mul_(scale).add_(offset).masked_fill_(lesion, torch.nan)

    def read(self, studies: slice, voxels: slice) -> torch.Tensor:
        indices = range(self.shape[0])[studies]
        result = torch.empty(len(indices), self.shape[1], len(range(self.shape[2])[voxels]), device=self._device)
        for values, index in zip(result, indices, strict=True):
            tensors = self.studies[index].tensors()
            stored = uploaded(tensors["values"][:, voxels], self._device)
            if len(stored) == len(values):
                values.copy_(stored)
            else:
                values.fill_(torch.nan)[self._rows[index]] = stored.to(values)
            scale, offset = self._matchings[index]
            torch.addcmul(offset, values, scale, out=values)
            if self.studies[index].masked:
                values.masked_fill_(tensors["lesion"][voxels].to(self._device), torch.nan)
        return result
