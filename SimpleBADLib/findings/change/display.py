"""The prior exam and the subtraction as a reader sees them: on the current scan's slices, and in its units."""

import numpy as np
import torch
from torch.nn.functional import pad

from ...alignment.filters import regrid
from ...alignment.resampling import resample_volumes
from ...io.grids import Grid
from .lattice import lattice_of
from .pairs import ImagePair
from .resolution import PlacedScan

_PRIOR_MM, _SUBTRACTION_MM = 0.9, 1.7  # their finest voxels
_SCALP_VOXELS = 5  # of the shading's lattice, by which it is continued
_GREY_LEVELS = 128  # up to the brain's median, at least. More would only slow the compression.


def _slices_of(now: PlacedScan, box: Grid, finest_mm: float) -> Grid:
    """The part of the scan's own grid that holds a box of the lattice's points."""
    grid = now.scan.grid.cropped(now.box_holding(box, finest_mm))
    return grid.isotropic(finest_mm) if grid.is_sheared else grid.with_spacing(np.maximum(grid.spacing, finest_mm))


def _rounded(values: torch.Tensor, level: float) -> np.ndarray:
    step = 2.0 ** np.floor(np.log2(level / _GREY_LEVELS))
    return values.nan_to_num_().div_(step).round_().mul_(step).add_(0.0).cpu().numpy()


def shown_prior(then: PlacedScan, now: PlacedScan, pair: ImagePair) -> tuple[np.ndarray, Grid]:
    """As sharp as it was scanned, and not bent. Its grid is in the current scan's points."""
    gains, to_lattice = pair.matching.gains, np.linalg.inv(now.transform)
    box = lattice_of(gains).cropped(tuple(slice(-_SCALP_VOXELS, size + _SCALP_VOXELS) for size in gains.shape[1:]))
    grid = _slices_of(now, box, _PRIOR_MM)
    coarse = grid.with_spacing(np.maximum(grid.spacing, box.spacing.max()))
    gains = resample_volumes(pad(gains, (_SCALP_VOXELS,) * 6, "replicate"), box, coarse, to_lattice)
    gains = regrid(gains.where(~gains.isnan(), gains.nanmean((1, 2, 3), keepdim=True)), coarse, grid)
    values = torch.from_numpy(np.where(then.scan.covered, then.scan.values, np.float32("nan"))).to(gains.device)
    prior = resample_volumes(values[None], then.scan.grid, grid, then.transform @ pair.distortion.linear @ to_lattice)[
        0
    ]
    prior = pair.matching.as_current(prior, gains).clamp_(min=float(now.scan.values.min()))
    return _rounded(prior, pair.matching.current_level), grid


def shown_subtraction(now: PlacedScan, pair: ImagePair) -> tuple[np.ndarray, Grid]:
    """Of the matched images. Its grid is in the current scan's points."""
    box, level = lattice_of(pair.images), pair.matching.current_level
    grid = _slices_of(now, box, _SUBTRACTION_MM)
    difference = resample_volumes(pair.images.diff(dim=0), box, grid, np.linalg.inv(now.transform))[0]
    return _rounded(difference * level, level), grid
