"""A scan at the resolutions that registration works at."""

import numpy as np
import torch

from ..io.grids import apply
from ..io.scans import Scan
from .filters import regrid
from .information import BINS, Level

RESOLUTIONS_MM = (8, 4, 2)
_WINSOR = (0.005, 0.99)
_CUT_AREA = 0.2  # an end of the data with this share of the largest cross-section is a cut, not the head's surface
_MARGIN_MM = 12
_SURVEY_MM = 5
_FOREGROUND = 0.4  # of the way from the darkest intensity to the mean
_CORE_RADIUS_MM, _CORE_SHARE = 45, 0.02
_CRANIUM_MM, _CENTRE_BELOW_VERTEX_MM = 90, (75, 60)
_VOXEL_SIGMA = 0.35  # the blur that a voxel's own size amounts to, in voxels
_SPACING_MM = {8: 4.8, 4: 2.4, 2: 1.25}  # by resolution


class Pyramid:
    def __init__(self, scan: Scan, device: torch.device) -> None:
        self.scan = scan
        box, view = _box_and_view(scan)
        points, intensities = _survey(scan)
        low = np.quantile(intensities, _WINSOR[0])
        self.landmarks = _landmarks(points[intensities >= low + _FOREGROUND * (intensities.mean() - low)])
        # The window is the brain's. Brighter fat would take most bins, and blur over the thin dark line of the skull.
        distance = np.linalg.norm(points - self.landmarks[2], axis=1)
        core = distance <= max(_CORE_RADIUS_MM, np.quantile(distance, _CORE_SHARE))
        high = np.quantile(intensities[core], _WINSOR[1])
        values = torch.from_numpy(scan.values[box]).to(device).sub(low).mul_((BINS - 1) / ((high - low) or 1))
        covered = torch.from_numpy(scan.covered[box]).to(device).float()
        values.clamp_(0, BINS - 1).mul_(covered)

        self.levels: dict[int, Level] = {}
        grid = scan.grid.cropped(box)
        coarsest = grid.with_spacing(np.maximum(grid.spacing, _SPACING_MM[RESOLUTIONS_MM[0]]))
        covered = regrid(covered, grid, coarsest)[None]
        blur = _VOXEL_SIGMA * grid.spacing
        for resolution in reversed(RESOLUTIONS_MM):
            wanted = np.maximum(blur, 0.5 * resolution)
            coarser = grid.with_spacing(np.maximum(grid.spacing, _SPACING_MM[resolution]))
            values, grid, blur = regrid(values, grid, coarser, np.sqrt(wanted**2 - blur**2)), coarser, wanted
            to_unit = grid.to_unit @ scan.grid.to_world
            self.levels[resolution] = Level(values[None], grid, view * to_unit.diagonal()[:3] + to_unit[:3, 3], covered)


def _survey(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """The points (n, 3) and values (n,) of covered voxels about `_SURVEY_MM` apart."""
    steps = np.maximum(_SURVEY_MM / scan.grid.spacing, 1).round().astype(int)
    indices = np.argwhere(scan.covered[:: steps[2], :: steps[1], :: steps[0]]) * steps[::-1]
    if not len(indices):
        indices = np.argwhere(scan.covered)
    return apply(scan.grid.to_world, indices[:, ::-1]), scan.values[tuple(indices.T)]


def _landmarks(points: np.ndarray) -> np.ndarray:
    """Three guesses at the centre of the brain: that of the tissue, and two below its top, which no neck can move."""
    vertex = np.quantile(points[:, 2], 0.995)
    x, y, _ = points[points[:, 2] > vertex - _CRANIUM_MM].mean(0)
    return np.array([points.mean(0), *([x, y, vertex - depth] for depth in _CENTRE_BELOW_VERTEX_MM)])


def _box_and_view(scan: Scan) -> tuple[tuple[slice, ...], np.ndarray]:
    """The part of the array worth keeping, and the (2, 3) indices between which a dark voxel means a dark place."""
    rows = scan.covered.sum(2, dtype=np.int32)
    areas = (scan.covered.sum((0, 1), dtype=np.int32), rows.sum(0), rows.sum(1))
    box, view = [], []
    for area, spacing in zip(areas, scan.grid.spacing, strict=True):
        first, last = np.flatnonzero(area)[[0, -1]]
        cut_first, cut_last = area[[first, last]] > _CUT_AREA * area.max()
        margin = int(_MARGIN_MM / spacing) + 1
        box.append(slice(max(first - margin * ~cut_first, 0), min(last + 1 + margin * ~cut_last, len(area))))
        view.append((first if cut_first else -np.inf, last if cut_last else np.inf))
    return tuple(box[::-1]), np.array(view).T
