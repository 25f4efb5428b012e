"""PM: what is left of a z-map after the training z-maps have been projected out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch.nn.functional import embedding_bag, linear

from ..core.model_card import Settings
from .atlas import Atlas, Deviations
from .blocks import rows, spans, uploaded, values_that_fit
from .files import ModelFiles
from .projection_files import MapFiles
from .protocol import NotApplicableError
from .statistical import StatisticalMethod

_GRAM = "pm-gram"
_VALUES_PER_BLOCK = 1 << 24


@dataclass(frozen=True, eq=False)
class Projection(StatisticalMethod):
    name = "pm"
    atlas: Atlas
    maps: MapFiles | list[torch.Tensor]  # float16 z-maps, in (studies, sequences, block) pieces along the voxels
    gram: torch.Tensor  # float64 (sequences, studies, studies), so that any set of sequences has its Gram matrix
    orthogonal: bool = False

    @classmethod
    def empty(cls, atlas: Atlas, studies: int, settings: Settings, files: ModelFiles | None) -> Self:
        gram = atlas.mean.new_zeros(len(atlas.mean), studies, studies, dtype=torch.float64)
        maps: MapFiles | list[torch.Tensor] = MapFiles(files) if files else []
        return cls(atlas, maps, gram, settings.projection == "orthogonal")

    def learn(self, block: Deviations) -> None:
        precision = block.variance.rsqrt() * ~block.mean.isnan()
        maps = torch.mul(block.centred, precision, out=block.scratch).half()
        self.maps.append(maps.cpu())
        by_sequence = block.scratch.copy_(maps).transpose(0, 1)
        self.gram.add_(by_sequence @ by_sequence.mT)

    def save(self, files: ModelFiles) -> None:
        assert isinstance(self.maps, MapFiles)
        self.maps.flush()
        files.save(_GRAM, {"gram": self.gram}, private=True, files=self.maps.file_count)

    @classmethod
    def load(cls, files: ModelFiles) -> Self:
        if not files.has_private(_GRAM):
            raise NotApplicableError("it needs this model's private folder beside it, named as in model.private")
        tensors, details = files.load(_GRAM, private=True)
        maps = MapFiles(files, details["files"])
        return cls(files.atlas, maps, tensors["gram"], files.card.settings.projection == "orthogonal")

    def score_values(self, values: torch.Tensor, channels: Sequence[int]) -> torch.Tensor:
        # Both passes read the maps as the float16 that they are stored in, and add up in float32.
        sequences, studies, _ = self.gram.shape
        overlaps, buffer = self.gram.new_zeros(studies), values.new_empty(0)
        for block, maps in self._blocks(values.device):
            z = self.atlas.z(values, channels, block).nan_to_num_()
            length = torch.linalg.vector_norm(z).clamp_(min=1)  # dividing by it keeps the products within float16
            direction = z.div_(length).view(1, -1).half()
            overlaps.addcmul_(linear(direction, maps[:, rows(channels, sequences)].flatten(1))[0], length)

        # An embedding bag is a weighted sum of rows, and several times faster than the matrix product.
        bags = torch.tensor(list(channels))[:, None] + torch.arange(studies) * sequences
        bags, weights = bags.to(values.device), self._weights(overlaps, channels).half().repeat(len(channels), 1)
        scores = values.new_empty(values.shape[1])
        for block, maps in self._blocks(values.device):
            projection = embedding_bag(bags, maps.flatten(0, 1), mode="sum", per_sample_weights=weights)
            residual = self.atlas.z(values, channels, block).sub_(buffer.resize_(projection.shape).copy_(projection))
            torch.sum(residual.square_(), 0, out=scores[block])
        return scores

    def _blocks(self, device: torch.device) -> Iterator[tuple[slice, torch.Tensor]]:
        """The stored pieces, cut where the device that fitted them had more room than this one."""
        sequences, studies, _ = self.gram.shape
        start, most = 0, max(values_that_fit(device, _VALUES_PER_BLOCK) // (studies * sequences), 256)
        for maps in self.maps:
            for part in spans(maps.shape[2], most):
                yield slice(start + part.start, start + part.stop), uploaded(maps[:, :, part].contiguous(), device)
            start += maps.shape[2]

    def _weights(self, overlaps: torch.Tensor, channels: Sequence[int]) -> torch.Tensor:
        """How much of each training map to subtract."""
        gram = self.gram[list(channels)].sum(0)
        norms = gram.diagonal().sqrt()
        norms[norms == 0] = 1  # a study without these sequences has an empty map
        cosines, components = gram / norms / norms[:, None], (overlaps / norms)[:, None]
        if self.orthogonal:
            # The centred maps sum to zero. The tolerance keeps their rounding from counting as one more direction.
            return (torch.linalg.pinv(cosines, atol=1e-5, hermitian=True) @ components)[:, 0] / norms
        # Removing one map after another is forward substitution in their Gram matrix.
        return torch.linalg.solve_triangular(cosines, components, upper=False, unitriangular=True)[:, 0] / norms
