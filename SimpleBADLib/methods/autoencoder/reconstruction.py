"""Runs the network on a region's z-scores, and measures its errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from ..atlas import Atlas
from ..blocks import scoring_blocks
from .network import Network


def convolution_type(device: torch.device, shape: Sequence[int]) -> torch.dtype:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if min(shape) < 32:  # oneDNN's bfloat16 gradients are wrong where a layer is two voxels thick
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()  # older torch cannot tell
    return torch.bfloat16 if native else torch.float32


@dataclass(frozen=True, eq=False)
class Reconstruction:
    atlas: Atlas
    network: Network
    region: torch.Tensor  # bool (z, y, x): where the voxels lie on the grid

    @torch.no_grad()
    def score_z(self, z: torch.Tensor) -> torch.Tensor:
        cells, scores = self.network(self._on_grid(z)), z.new_empty(z.shape[1])
        for block in scoring_blocks(z):
            torch.sum(self._in_region(cells, block).sub_(z[:, block]).square_(), 0, out=scores[block])
        return scores

    @torch.no_grad()
    def reconstruct(self, z: torch.Tensor) -> torch.Tensor:
        """(sequences, voxels) to the same."""
        return self._in_region(self.network(self._on_grid(z)))

    def loss(self, z: torch.Tensor) -> torch.Tensor:
        """The mean squared error over the grid. Unless gradients are off, it leaves them in the network.

        Masked and uncovered voxels teach nothing. Outside the region the target is 0, as published.
        """
        cells = self.network(self._on_grid(z))
        # The errors are their own gradient, but for a factor. Autograd would copy the grid a dozen times to find that.
        errors, count = cells.detach(), len(z) * self.region.numel()
        inside = self._in_region(errors).sub_(z).masked_fill_(z.isnan(), 0)
        errors.view(-1, len(z)).index_copy_(0, self._places_in_cells, inside.to(errors.dtype).T)
        for axis in range(3):
            for end in (0, -1):
                errors.select(axis, end).select(axis + 2, end).zero_()  # beyond the grid
        loss = torch.stack([slab.float().square().sum() for slab in errors]).sum() / count
        if cells.requires_grad:
            cells.backward(errors.mul_(2 / count))
        return loss

    def _in_region(self, cells: torch.Tensor, voxels: slice = slice(None)) -> torch.Tensor:
        rows = cells.flatten(0, -2).index_select(0, self._places_in_cells[voxels])
        return rows.new_empty(rows.shape[::-1], dtype=torch.float32).copy_(rows.T)

    def _on_grid(self, z: torch.Tensor) -> torch.Tensor:
        """(sequences, voxels) as the network's input, which is 0 outside the region and where z is unknown."""
        volume = z.new_zeros(self.region.numel(), len(z), dtype=convolution_type(z.device, self.region.shape))
        for block in scoring_blocks(z):
            volume.index_copy_(0, self._places[block], z[:, block].nan_to_num().to(volume.dtype).T)
        return volume.view(1, *self.region.shape, -1).permute(0, 4, 1, 2, 3)

    @cached_property
    def _places(self) -> torch.Tensor:
        return self.region.flatten().nonzero()[:, 0]

    @cached_property
    def _places_in_cells(self) -> torch.Tensor:
        sides = [side // 2 + 1 for side in self.region.shape]
        order = torch.arange(8 * math.prod(sides), dtype=torch.int32, device=self.region.device)
        grid = order.view(*sides, 2, 2, 2).permute(0, 3, 1, 4, 2, 5).reshape([2 * side for side in sides])
        return grid[1:-1, 1:-1, 1:-1].flatten().index_select(0, self._places).long()
