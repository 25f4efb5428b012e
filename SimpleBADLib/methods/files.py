"""The arrays in a model's folder, and in the private folder beside it."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from ..alignment.normalisation import IntensityProfile
from ..alignment.template import Region, model_grid
from ..core.errors import InputError
from ..core.model_card import ModelCard, TrainingLog
from ..io.tensor_files import load_tensors, save_tensors
from .atlas import Atlas


class ModelFiles:
    def __init__(self, folder: Path, private: Path, card: ModelCard, device: torch.device) -> None:
        self.folder, self.private, self.card, self.device = folder, private, card, device
        self._verified: set[Path] = set()

    def save(self, name: str, tensors: Mapping[str, torch.Tensor], private: bool = False, **details: Any) -> None:
        """`private` is for whatever a patient's image could be recovered from."""
        save_tensors(self._path(name, private), tensors, {"model": self.card.id, **details})

    def load(self, name: str, private: bool = False) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        """The tensors, on the device, and the details."""
        tensors, details = self.read(name, private)
        return {key: tensor.to(self.device) for key, tensor in tensors.items()}, details

    def read(self, name: str, private: bool = False) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        """The same, mapped from the file."""
        path = self._path(name, private)
        tensors, details = load_tensors(path, verify=path not in self._verified)
        if not isinstance(details, dict) or details.get("model") != self.card.id:
            raise InputError(f"{path} belongs to another model.")
        self._verified.add(path)
        return tensors, details

    def has_private(self, name: str) -> bool:
        return TrainingLog.of(self.private, self.card.id) is not None and self._path(name, True).is_file()

    def _path(self, name: str, private: bool) -> Path:
        return (self.private if private else self.folder) / f"{name}.safetensors"

    def keep_cohort(self, atlas: Atlas, region: Region, profile: IntensityProfile) -> None:
        profiles = {"profile_mean": profile.mean, "profile_square": profile.square}
        self.save("atlas", vars(atlas) | {"region": region.mask} | profiles)
        self.cohort = atlas, region, profile  # not mapped from the file, whose folder is about to be renamed

    @cached_property
    def cohort(self) -> tuple[Atlas, Region, IntensityProfile]:
        """What every method may build on."""
        tensors, grid = self.load("atlas")[0], self.card.grid
        mask = tensors["region"].to("cpu", copy=True)  # regions are cached, and must not keep the file mapped
        if len(tensors["mean"]) != len(self.card.sequences) or mask.shape != model_grid(grid.spacing).shape:
            raise InputError(f"{self.folder} is damaged: model.json does not describe the arrays beside it.")
        profile = IntensityProfile(tensors["profile_mean"], tensors["profile_square"])
        return Atlas(tensors["mean"], tensors["deviation"]), Region.of_mask(grid.region, grid.spacing, mask), profile

    @property
    def atlas(self) -> Atlas:
        return self.cohort[0]

    @property
    def region(self) -> Region:
        return self.cohort[1]
