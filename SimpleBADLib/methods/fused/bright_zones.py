"""Where a normal brain is bright on FLAIR, so that brightness there counts for less."""

from functools import cache

import torch

from ...alignment.resampling import transformed, voxel_indices
from ...alignment.skull import skull_grid
from ...io.grids import RAS_TO_LPS
from .volumes import VOXEL_MM

_ENDLESS = torch.inf
_PLATEAU = 1.5  # a zone is a Gaussian of this height, cut off at 1
# The centre in the template's right hemisphere (RAS), the SD along each axis, and the share of evidence that is lost.
_ZONES = {
    "septum, aqueduct and medial cortex": ((0, 0, 0), (5, _ENDLESS, _ENDLESS), 0.6),
    "cap of the frontal horn": ((19, 29, 4), (5, 6, 8), 0.25),
    "tip of the occipital horn": ((19, -80, 5), (6, 10, 7), 0.25),
    "band along the occipital horn": ((31, -58, 4), (5, 12, 8), 0.25),
    "choroid plexus": ((20, -36, 12), (7, 5, 6), 0.25),
    "posterior fossa, with its flow artefacts": ((0, -50, -40), (35, 25, 14), 0.2),
}


@cache
def zone_weights(device: torch.device) -> torch.Tensor:
    """(voxels,) of the skull's box at 2 mm: 1 outside the zones."""
    grid = skull_grid(int(VOXEL_MM))
    points = transformed(RAS_TO_LPS @ grid.to_world, voxel_indices(torch.arange(torch.Size(grid.shape).numel()), grid))
    points[:, 0].abs_()
    weights = torch.ones(len(points))
    for centre, widths, lost in _ZONES.values():
        distance = ((points - torch.tensor(centre)) / torch.tensor(widths)).square().sum(1)
        weights *= 1 - lost * (_PLATEAU * torch.exp(-distance / 2)).clamp(max=1)
    return weights.to(device)
