"""What a patient's tissue should look like, against which findings are described."""

from dataclasses import dataclass

import numpy as np
import torch

from ...alignment.resampling import unravelled
from ...alignment.skull import skull_box, skull_grid
from ...alignment.template import model_grid
from ...io.grids import Grid
from .deviations import Expectation
from .head import Head
from .volumes import VOXEL_MM


@dataclass(frozen=True, eq=False)
class ExpectedTissue:
    head: Head
    expectation: Expectation  # with a site's norms, if there are any
    scans: torch.Tensor  # (sequences, z, y, x) on the skull's box at the map's spacing, in their own units
    spacing: int

    def z(self, voxels: torch.Tensor) -> torch.Tensor:
        """The signed deviations (sequences, n) at flat indices of the model's grid, NaN where not examined."""
        box = voxels.new_tensor([[axis.start, axis.stop - 1] for axis in skull_box(self.spacing)])
        first, last = box[:, :1], box[:, 1:]
        fine = unravelled(voxels, model_grid(self.spacing).shape).clamp(first, last) - first
        coarse = fine * self.spacing // int(VOXEL_MM)
        return (self.scans[:, *fine] - self.expectation.mean[:, *coarse]) / self.expectation.spread[:, *coarse]

    def ranges(self) -> tuple[np.ndarray, Grid]:
        components = torch.stack([self.expectation.mean, self.expectation.spread], 1).flatten(0, 1)
        return components.permute(1, 2, 3, 0).contiguous().cpu().numpy(), skull_grid(int(VOXEL_MM))
