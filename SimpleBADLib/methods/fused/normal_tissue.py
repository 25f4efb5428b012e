"""What a patient's tissue should look like, against which findings are described."""

from dataclasses import dataclass

import numpy as np
import torch

from ...alignment.resampling import unravelled
from ...alignment.skull import inside_skull, skull_box, skull_grid
from ...alignment.template import model_grid
from ...io.grids import Grid
from .deviations import Expectation
from .head import Head
from .volumes import VOXEL_MM


@dataclass(frozen=True, eq=False)
class ExpectedTissue:
    head: Head
    expectation: Expectation  # with a site's norms, if there are any
    spacing: int  # of the map
    fine_values: torch.Tensor | None  # for a map of 1 mm: (sequences, voxels) of `inside_skull`, in their own units

    def z(self, voxels: torch.Tensor) -> torch.Tensor:
        """The signed deviations (sequences, n) at flat indices of the model's grid, NaN where not examined."""
        box = voxels.new_tensor([[axis.start, axis.stop - 1] for axis in skull_box(self.spacing)])
        first, last = box[:, :1], box[:, 1:]
        fine = unravelled(voxels, model_grid(self.spacing).shape).clamp(first, last) - first
        coarse = fine * self.spacing // int(VOXEL_MM)
        if self.fine_values is None:
            values = self.head.scans[:, *coarse]
        else:
            held = inside_skull(self.spacing).indices.to(voxels.device)
            nearest = torch.searchsorted(held, voxels).clamp(max=len(held) - 1)
            values = self.fine_values[:, nearest].where(held[nearest] == voxels, torch.nan)
        return (values - self.expectation.mean[:, *coarse]) / self.expectation.spread[:, *coarse]

    def ranges(self) -> tuple[np.ndarray, Grid]:
        components = torch.stack([self.expectation.mean, self.expectation.spread], 1).flatten(0, 1)
        return components.permute(1, 2, 3, 0).contiguous().cpu().numpy(), skull_grid(int(VOXEL_MM))
