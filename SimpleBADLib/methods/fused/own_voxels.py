"""A scan on its own voxels, where no interpolation has blurred a small lesion or invented a slice."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import avg_pool3d

from ...alignment.filters import along_axes, gaussian_matrix, regrid
from ...alignment.resampling import resample_volumes
from ...alignment.skull import skull_grid
from ...io.grids import Grid, affine, apply
from ...io.scans import Scan
from .volumes import VOXEL_MM, dilated

_FINEST_MM = 0.6  # finer voxels are averaged, since they add time and noise but no lesion
_FINE_MM = 1.5
_SLICES_MM = (1.0, 5.0)
_THICK = 2.0  # times the finest spacing


@dataclass(frozen=True, eq=False)
class OwnVoxels:
    values: torch.Tensor  # (z, y, x) in the scan's units, cropped to the skull; NaN where not covered
    grid: Grid  # in template points
    spacing: np.ndarray  # of x, y and z in the patient, millimetres

    @classmethod
    def of(cls, scan: Scan, transform: np.ndarray, held: np.ndarray, device: torch.device) -> "OwnVoxels":
        """The part of a scan that holds the template points `held` (n, 3)."""
        indices = apply(scan.grid.to_index @ transform, held)
        steps = np.ceil(_FINEST_MM / scan.grid.spacing - 1e-3).astype(int)
        low, high = np.clip([np.floor(indices.min(0)), np.ceil(indices.max(0)) + 1], 0, scan.grid.size).astype(int)
        box = tuple(map(slice, low[::-1], high[::-1]))
        values = torch.from_numpy(np.where(scan.covered[box], scan.values[box], np.float32("nan"))).to(device)
        if (steps > 1).any():
            values = avg_pool3d(values[None], steps[::-1].tolist())[0]
        to_world = scan.grid.cropped(box).to_world @ affine(np.diag(steps), (steps - 1) / 2)
        return cls(values, Grid(values.shape[::-1], np.linalg.inv(transform) @ to_world), scan.grid.spacing * steps)

    def sample(self, volumes: torch.Tensor) -> torch.Tensor:
        """(channels, z, y, x) from the skull's box at 2 mm, NaN outside it."""
        return resample_volumes(volumes, skull_grid(int(VOXEL_MM)), self.grid, np.eye(4))

    def spread_out(self, volumes: torch.Tensor) -> torch.Tensor:
        """Like `sample`, for smooth volumes without NaN, and several times faster. It gives 0 outside the box."""
        sparse = self.grid.with_spacing(np.where(self.spacing < _FINE_MM, VOXEL_MM, self.grid.spacing))
        sampled = resample_volumes(volumes, skull_grid(int(VOXEL_MM)), sparse, np.eye(4)).nan_to_num_()
        return sampled if sparse.size == self.grid.size else regrid(sampled, sparse, self.grid)

    def blur(self, values: torch.Tensor, sigma_mm: float) -> torch.Tensor:
        sizes = zip(self.grid.size, self.spacing.tolist(), strict=True)
        return along_axes(values, [gaussian_matrix(size, sigma_mm / spacing) for size, spacing in sizes])

    def for_slices(self, thin: float, thick: float) -> float:
        """A setting for its slices, from those for the thinnest and the thickest."""
        return float(np.interp(self.spacing.max(), _SLICES_MM, (thin, thick)))

    def steps(self, millimetres: float) -> range:
        """As many dilations as reach that far."""
        return range(max(1, round(millimetres / self.spacing.min())))

    def dilated(self, values: torch.Tensor) -> torch.Tensor:
        """The maximum of each voxel and those that it shares a face with. Thick slices stay apart."""
        return dilated(values, [axis for axis in (-1, -2, -3) if axis not in self.thick_axes], diagonal=False)

    def reconstructed(self, seeds: torch.Tensor, image: torch.Tensor, reach_mm: float) -> torch.Tensor:
        """Grey-scale reconstruction: the seeds' values spread that far, and never rise above the image."""
        reached = torch.minimum(seeds, image)
        for _ in self.steps(reach_mm):
            reached = self.dilated(reached).clamp_(max=image)
        return reached

    @property
    def thick_axes(self) -> list[int]:
        """Of (z, y, x), counted from the end."""
        return [-1 - axis for axis in range(3) if self.spacing[axis] > _THICK * self.spacing.min()]
