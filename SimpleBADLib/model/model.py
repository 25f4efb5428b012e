"""The model folder: what is stored in it, and how each method comes back out."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from ..alignment.normalisation import IntensityProfile, probe_indices, standardise_
from ..alignment.template import Region, model_grid
from ..core.errors import InputError
from ..core.model_card import TRAINING_LOG_FILE, ModelCard, TrainingLog, private_folder
from ..core.options import FUSED
from ..io.tensor_files import load_tensors, save_tensors
from ..methods.atlas import Atlas
from ..methods.autoencoder.network import Network
from ..methods.autoencoder.reconstruction import Autoencoder
from ..methods.baseline import Baseline
from ..methods.covariance import Covariance
from ..methods.fused.site import SiteNorms
from ..methods.projection import Projection
from ..methods.projection_files import MapFiles
from ..methods.protocol import Method, NotApplicableError

_GRAM_FILE = "pm-gram.safetensors"
_NORMS_FILE = "fused.safetensors"


def save_atlas(folder: Path, model_id: str, atlas: Atlas, region: Region, profile: IntensityProfile) -> None:
    tensors = vars(atlas) | {"region": region.mask, "profile_mean": profile.mean, "profile_square": profile.square}
    save_tensors(folder / "atlas.safetensors", tensors, {"model": model_id})


def save_method(folder: Path, private: Path, model_id: str, method: Method) -> None:
    """BM is the atlas itself, and needs no file."""
    details: dict[str, Any] = {"model": model_id}
    if isinstance(method, Covariance):
        save_tensors(folder / "cm.safetensors", {"factors": method.factors}, details)
    elif isinstance(method, Autoencoder):
        save_tensors(folder / "ae.safetensors", method.network.state_dict(), details)
    elif isinstance(method, Projection) and isinstance(method.maps, MapFiles):
        method.maps.flush()
        save_tensors(private / _GRAM_FILE, {"gram": method.gram}, details | {"files": method.maps.file_count})


def save_site_norms(folder: Path, model_id: str, norms: SiteNorms) -> None:
    save_tensors(folder / _NORMS_FILE, {name: own.half() for name, own in vars(norms).items()}, {"model": model_id})


def holds_private_part(private: Path, model_id: str, with_maps: bool) -> bool:
    is_its_own = (private / TRAINING_LOG_FILE).is_file() and TrainingLog.load(private).model_id == model_id
    return is_its_own and (not with_maps or (private / _GRAM_FILE).is_file())


class Model:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.folder, self.device = folder, device
        self.card = ModelCard.load(folder)
        self._verified: set[Path] = set()
        self._kept: dict[str, Method] = {}
        tensors, _ = self._load(folder / "atlas.safetensors")
        self.region = Region.of_mask(self.card.grid.region, self.card.grid.spacing, tensors["region"].cpu())
        self.atlas = Atlas(tensors["mean"], tensors["deviation"])
        self.profile = IntensityProfile(tensors["profile_mean"], tensors["profile_square"])
        grid = model_grid(self.card.grid.spacing)
        if len(self.atlas.mean) != len(self.card.sequences) or self.region.mask.shape != grid.shape:
            raise InputError(f"{folder} is damaged: model.json does not describe the arrays beside it.")

    def __reduce__(self) -> tuple[type, tuple[Path, torch.device]]:
        """A worker of a cluster opens the folder for itself."""
        return Model, (self.folder, self.device)

    @property
    def state(self) -> list[object]:
        """All that tells this model's results from another's, for a hash."""
        autoencoder = self.card.autoencoder
        has_maps = holds_private_part(private_folder(self.folder), self.card.id, with_maps=True)
        return [self.card.id, self.card.methods, has_maps, autoencoder and autoencoder.best_epoch]

    def channels(self, sequences: list[str]) -> list[int]:
        return [self.card.sequences.index(name) for name in sequences]

    def normalise_(self, values: torch.Tensor, channels: list[int]) -> torch.Tensor:
        """Normalises aligned intensities (len(channels), voxels) as the training studies were, in place."""
        probe = standardise_(values)[:, probe_indices(values.shape[1]).to(values.device)]
        scale, offset = self.profile.matching(probe, channels)
        return values.mul_(scale).add_(offset)

    @cached_property
    def site_norms(self) -> SiteNorms:
        """Raises NotApplicableError if the model has no fused method."""
        self._require(FUSED)
        return SiteNorms(**self._load(self.folder / _NORMS_FILE)[0])

    def method(self, name: str) -> Method:
        """Raises NotApplicableError if the model cannot offer it."""
        method = self._kept.get(name) or self._open(name)
        # On a CPU, mapping a large file again costs little, and releasing it keeps the peak of memory low.
        if self.device.type != "cpu" or name == "pm":
            self._kept[name] = method
        return method

    def _require(self, name: str) -> None:
        if name not in self.card.methods:
            raise NotApplicableError("the model was trained without it")

    def _open(self, name: str) -> Method:
        self._require(name)
        if name == "bm":
            return Baseline(self.atlas)
        if name == "cm":
            return Covariance(self.atlas, self._load(self.folder / "cm.safetensors")[0]["factors"])
        if name == "ae":
            with torch.device("meta"):
                network = Network(len(self.card.sequences), self.region.mask.shape)
            network.load_state_dict(self._load(self.folder / "ae.safetensors")[0], assign=True)
            return Autoencoder(self.atlas, network, self.region.mask.to(self.device))
        private = private_folder(self.folder)
        if not holds_private_part(private, self.card.id, with_maps=True):
            raise NotApplicableError(f"it needs this model's {private.name} folder beside the model")
        tensors, details = self._load(private / _GRAM_FILE)
        maps = MapFiles(private, self.card.id, details["files"])
        return Projection(self.atlas, maps, tensors["gram"], self.card.settings.projection == "orthogonal")

    def _load(self, path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        tensors, details = load_tensors(path, verify=path not in self._verified)
        if not isinstance(details, dict) or details.get("model") != self.card.id:
            raise InputError(f"{path} belongs to another model.")
        self._verified.add(path)
        return {name: tensor.to(self.device) for name, tensor in tensors.items()}, details
