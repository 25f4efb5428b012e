"""A FLAIR in multiples of the patient's own white matter, at 2 mm and on its own voxels."""

from dataclasses import dataclass

import torch

from .bright_zones import zone_weights
from .deviations import SAMPLES
from .head import Head
from .own_voxels import OwnVoxels
from .volumes import ramp, sample_of

_SURELY_WHITE = 0.8  # its share in the fitted template
_WHITE_WINDOW, _WHITE_STEPS = 0.15, 4  # the median moves to the mode, which lesions cannot pull
_JOINED = (0.7, 0.95)
LEAST_TISSUE = 0.8  # what is darker is partly CSF
_CORTEX_QUANTILE = 0.9
_FEWEST_SAMPLES = 100
_DETECTING_MM, _OUTLINING_MM = 0.75, 0.3  # of denoising


@dataclass(frozen=True, eq=False)
class FlairScan:
    coarse: torch.Tensor  # (z, y, x) at 2 mm, like the next two; 0 where not covered
    z: torch.Tensor  # (SCALES, z, y, x), its deviations
    weights: torch.Tensor  # low where normal tissue is bright, and beyond the patient's brain
    typical: float  # the median of normal tissue
    cortex: float  # bright, but normal, cortex
    expected: torch.Tensor  # (2, z, y, x) at 2 mm: the normal brightness, and 1 over its SD
    own: OwnVoxels
    smooth: torch.Tensor  # on its own voxels, like the next
    sharp: torch.Tensor

    @classmethod
    def of(cls, head: Head, row: int) -> "FlairScan | None":
        """None if it covers too little white matter."""
        covered, own = head.deviations.covered[row], head.own_voxels(head.sequences[row])
        coarse = (head.scans[row] - head.floor[row]) / head.bias[row]
        white = coarse.flatten()[sample_of(covered & (head.anatomy.tissues[0] > _SURELY_WHITE), SAMPLES)]
        if len(white) < _FEWEST_SAMPLES or (level := white.median()) <= 0:
            return None
        for _ in range(_WHITE_STEPS):
            level = white[(white - level).abs() < _WHITE_WINDOW * level].median()
        coarse = (coarse / level).nan_to_num()
        ordinary = head.deviations.ordinary & (head.joined > _JOINED[0]) & (coarse > LEAST_TISSUE)
        if len(sample := sample_of(ordinary, SAMPLES)) < _FEWEST_SAMPLES:
            return None
        typical, cortex = coarse.flatten()[sample].quantile(coarse.new_tensor([0.5, _CORTEX_QUANTILE])).tolist()

        weights = ramp(head.joined, *_JOINED) * (coarse != 0)
        if head.settings.bright_zones:
            weights *= zone_weights(head, coarse > LEAST_TISSUE)
        fine = ((own.values - head.floor[row]) / own.spread_out(level * head.bias[row, None])[0]).nan_to_num_(0, 0, 0)
        smooth, sharp = own.blur(fine, _DETECTING_MM), own.blur(fine, _OUTLINING_MM)
        unit, normal = level * head.bias[row], head.expectation
        expected = torch.stack(
            [(normal.mean[row] - head.floor[row]) / unit, unit / (normal.spread[row] * normal.smoothing_gain[row])]
        ).nan_to_num()
        return cls(coarse, head.deviations.z[:, row], weights, typical, cortex, expected, own, smooth, sharp)
