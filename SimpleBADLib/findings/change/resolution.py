"""Gives two scans one resolution: first by their voxels' sizes, then by what the aligned images show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ...alignment.filters import regrid
from ...alignment.resampling import resample_volumes, sample, transformed
from ...alignment.template import HALF
from ...io.grids import Grid, apply, bounding_box
from ...io.scans import Scan
from .lattice import Shape, lattice, shape_at

_BLUR_OF_A_VOXEL = 0.5  # the sigma of its own extent and of linear interpolation, in voxels
_DENOISING_MM = 0.6
_FINEST_MM = 1.25
_MARGIN_MM = 8.0
_COVERED = 0.7  # of a blurred voxel
_MOST_CURVATURE = 0.5  # beyond this, a second difference no longer stands for a blur


@dataclass(frozen=True, eq=False)
class PlacedScan:
    scan: Scan
    transform: np.ndarray  # from the lattice's points to the scan's

    @property
    def grid(self) -> Grid:
        return Grid(self.scan.grid.size, np.linalg.inv(self.transform) @ self.scan.grid.to_world)

    def box_holding(self, region: Grid, margin_mm: float) -> tuple[slice, ...]:
        """The scan's voxels around a grid of the lattice's points, without the padding beyond its data."""
        grid = self.grid
        corners, margin = apply(grid.to_index @ region.to_world, region.corner_indices), margin_mm / grid.spacing
        filled = np.array([(side.start, side.stop) for side in bounding_box(self.scan.covered)[::-1]]).T
        low = np.maximum(corners.min(0) - margin, filled[0] - margin / 2).clip(0, np.array(grid.size) - 1)
        high = np.minimum(corners.max(0) + margin, filled[1] + margin / 2).clip(low + 1, grid.size)
        return tuple(map(slice, np.floor(low[::-1]).astype(int), np.ceil(high[::-1]).astype(int)))

    def blur_along(self, axes: np.ndarray) -> np.ndarray:
        """The sigma of its voxels' blur along each of three unit columns."""
        return _BLUR_OF_A_VOXEL * np.linalg.norm(axes.T @ self.grid.to_world[:3, :3], axis=1)


def common_blur(then: PlacedScan, now: PlacedScan, axes: np.ndarray | None = None) -> np.ndarray:
    """The greater of the two, by default along the lattice's axes."""
    return np.maximum(*(placed.blur_along(np.eye(3) if axes is None else axes) for placed in (then, now)))


@dataclass(frozen=True, eq=False)
class Softened:
    """A scan on its own axes, blurred along each as much as the other exam is."""

    channels: torch.Tensor  # (2, z, y, x): the values, 0 where not covered, and the share that is covered
    grid: Grid  # in the lattice's points

    @classmethod
    def of(cls, own: PlacedScan, other: PlacedScan, device: torch.device) -> "Softened":
        grid = own.grid
        axes = grid.to_world[:3, :3] / grid.spacing
        common = common_blur(own, other, axes)
        # Both get that blur once more. Without it, a detail is as bright as the slices happen to meet it.
        sigma = np.sqrt(common**2 - own.blur_along(axes) ** 2 + np.maximum(common, _DENOISING_MM) ** 2)
        box = own.box_holding(lattice(shape_at(_MARGIN_MM)), _MARGIN_MM)
        grid = grid.cropped(box)
        coarser = grid.with_spacing(np.maximum(grid.spacing, _FINEST_MM))
        volumes = (torch.from_numpy(each[box]).to(device).float() for each in (own.scan.values, own.scan.covered))
        return cls(torch.stack([regrid(volume, grid, coarser, sigma) for volume in volumes]), coarser)

    def coarsened(self, spacing_mm: float) -> "Softened":
        coarser = self.grid.with_spacing(np.maximum(self.grid.spacing, spacing_mm / 2))
        return Softened(regrid(self.channels, self.grid, coarser, spacing_mm / 3), coarser)

    def on(self, shape: Shape) -> torch.Tensor:
        """NaN where not covered."""
        return resample_volumes(self._values[None], self.grid, lattice(shape), np.eye(4))[0]

    def at(self, points: torch.Tensor) -> torch.Tensor:
        """The same at (n, 3) points."""
        values, share = sample(self._without_nan, transformed(self.grid.to_unit, points))
        return values / share.where(share > HALF, torch.nan)

    @cached_property
    def _values(self) -> torch.Tensor:
        values, share = self.channels
        return values / share.where(share > _COVERED, torch.nan)

    @cached_property
    def _without_nan(self) -> torch.Tensor:
        return torch.stack([self._values.nan_to_num(), self.channels[1] > _COVERED])


def equally_sharp(pair: torch.Tensor, trusted: torch.Tensor) -> torch.Tensor:
    """Two aligned images (2, z, y, x) that meet halfway in sharpness, as measured at the flat indices `trusted`.

    A small blur adds a multiple of the second differences. Headers do not tell it for a scan that has been resliced.
    """
    mean = (pair[0] + pair[1]) / 2
    curvatures = torch.stack([mean.roll(1, axis) + mean.roll(-1, axis) for axis in range(3)]).sub_(mean, alpha=2)
    curvatures.nan_to_num_()
    design, difference = curvatures.flatten(1)[:, trusted], pair.flatten(1)[:, trusted].diff(dim=0)[0]
    ridge = 1e-6 * torch.eye(3, device=pair.device)
    amounts = torch.linalg.solve(design @ design.T + ridge, design @ difference)
    half = torch.tensordot(amounts.clamp(-_MOST_CURVATURE, _MOST_CURVATURE) / 2, curvatures, 1)
    return torch.stack([pair[0] + half, pair[1] - half])
