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


class Pyramid:
    def __init__(self, scan: Scan, device: torch.device) -> None:
        self.scan = scan
        box, view = _box_and_view(scan)
        points, tissue = _survey(scan)
        low = np.quantile(tissue, _WINSOR[0])
        self.landmarks = _landmarks(points[tissue >= low + 0.4 * (tissue.mean() - low)])
        # The window is the brain's. Brighter fat would take most bins, and blur over the thin dark line of the skull.
        distance = np.linalg.norm(points - self.landmarks[2], axis=1)
        high = np.quantile(tissue[distance <= max(45, np.quantile(distance, 0.02))], _WINSOR[1])
        values = torch.from_numpy(scan.values[box]).to(device).sub(low).mul_((BINS - 1) / ((high - low) or 1))
        covered = torch.from_numpy(scan.covered[box]).to(device).float()
        values.clamp_(0, BINS - 1).mul_(covered)

        self.levels: dict[int, Level] = {}
        grid = scan.grid.cropped(box)
        coarsest = grid.with_spacing(np.maximum(grid.spacing, 0.6 * RESOLUTIONS_MM[0]))
        covered = regrid(covered, grid, coarsest)[None]
        blur = 0.35 * grid.spacing  # what a voxel's own size amounts to
        for resolution in reversed(RESOLUTIONS_MM):
            finest = resolution == RESOLUTIONS_MM[-1]
            wanted = np.maximum(blur, 0.5 * resolution)
            coarser = grid.with_spacing(np.maximum(grid.spacing, 1.25 if finest else 0.6 * resolution))
            values, grid, blur = regrid(values, grid, coarser, np.sqrt(wanted**2 - blur**2)), coarser, wanted
            to_unit = grid.to_unit @ scan.grid.to_world
            self.levels[resolution] = Level(values[None], grid, view * to_unit.diagonal()[:3] + to_unit[:3, 3], covered)


def _survey(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """The points (n, 3) and values (n,) of covered voxels about 5 mm apart."""
    steps = np.maximum(5 / scan.grid.spacing, 1).round().astype(int)
    indices = np.argwhere(scan.covered[:: steps[2], :: steps[1], :: steps[0]]) * steps[::-1]
    if not len(indices):
        indices = np.argwhere(scan.covered)
    return apply(scan.grid.to_world, indices[:, ::-1]), scan.values[tuple(indices.T)]


def _landmarks(points: np.ndarray) -> np.ndarray:
    """Three guesses at the centre of the brain: that of the tissue, and two below its top, which no neck can move."""
    top = np.quantile(points[:, 2], 0.995)
    x, y, _ = points[points[:, 2] > top - 90].mean(0)
    return np.array([points.mean(0), [x, y, top - 75], [x, y, top - 60]])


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
