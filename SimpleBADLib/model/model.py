"""A trained model, opened from its folder."""

from pathlib import Path

import torch

from ..alignment.normalisation import probe_indices, standardise_
from ..core.documents import digest
from ..core.method_kinds import method_class
from ..core.model_card import ModelCard, private_folder
from ..core.options import PathLike
from ..methods.files import ModelFiles
from ..methods.protocol import Method, NotApplicableError
from ..runtime.devices import choose_device


class Model:
    """What `train` learned from a site's scans. Open it once, and give it to `examine` for study after study.

    Parameters
    ----------
    Use `Model.load`. A model has `folder`, and `card`, which is the content of model.json.

    Examples
    --------
    >>> model = sb.Model.load("site-model")
    >>> result = sb.examine("patient", model=model)
    """

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.folder, self.device, self.card = folder, device, ModelCard.load(folder)
        self._files = ModelFiles(folder, private_folder(folder), self.card, device)
        self.atlas, self.region, self._profile = self._files.cohort
        self._kept: dict[str, Method] = {}

    @classmethod
    def load(cls, folder: PathLike, device: str = "auto") -> "Model":
        """Opens a model.

        Parameters
        ----------
        folder : path
            What `train` wrote.
        device : str
            auto, cpu, cuda or cuda:N.

        Examples
        --------
        >>> model = sb.Model.load("site-model")
        """
        return cls(Path(folder).expanduser().absolute(), choose_device(device))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Model of {', '.join(self.card.sequences)} with {', '.join(self.card.methods)}>"

    def __reduce__(self) -> tuple[type, tuple[Path, torch.device]]:
        """A worker of a cluster opens the folder for itself."""
        return Model, (self.folder, self.device)

    @property
    def state(self) -> str:
        """A hash of all that tells this model's results from another's."""
        return digest(self.card.id, repr(self.card.calibration))

    def channels(self, sequences: list[str]) -> list[int]:
        return [self.card.sequences.index(name) for name in sequences]

    def normalised(self, values: torch.Tensor, channels: list[int]) -> torch.Tensor:
        """Aligned intensities (len(channels), voxels), normalised as the training studies were."""
        values = standardise_(values.clone())
        scale, offset = self._profile.matching(values[:, probe_indices(values.shape[1]).to(values.device)], channels)
        return values.mul_(scale).add_(offset)

    def method(self, name: str) -> Method:
        """Raises NotApplicableError if the model cannot offer it."""
        if name not in self.card.methods:
            raise NotApplicableError("the model was trained without it")
        method = self._kept.get(name) or method_class(name).load(self._files)
        # On a CPU, mapping a large file again costs little, and releasing it keeps the peak of memory low.
        if self.device.type != "cpu":
            self._kept[name] = method
        return method
