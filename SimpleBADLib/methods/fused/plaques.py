"""Bright spots and patches in white matter, on FLAIR's own voxels. Brightness is in multiples of white matter."""

import numpy as np
import torch
from scipy import ndimage

from ...io.grids import bounding_box
from .flair_scan import FlairScan
from .head import Head
from .regression import soft_clip
from .volumes import blur, ramp

# Cortex may lie where the template has grey matter, and beside the patient's own sulci.
_LIKELY_GREY, _POSSIBLE_GREY = (0.25, 0.7), (0.1, 0.4)
_CSF, _SULCUS_MM, _BESIDE_SULCUS = 0.65, 2.0, (0.02, 0.12)
_BRIGHTEST_CORTEX = 1.15  # times the contrast of `FlairScan.cortex`, as finer voxels show it
_PATH_MM = (6.0, 11.0)  # how far it is followed in thin slices, and in thick ones, which offer fewer paths
_UNFOLLOWED = 0.3  # the share of a height that is taken without following it
_STRENGTH = 3.3  # of the geometric mean of a height and a deviation in SD
_USUAL_CONTRAST = 0.25  # of cortex. Where it is higher, so is that of every other normal structure.
_SURFACE_MM = (-1.0, -8.0)
_OUTSIDE_WHITE = 0.3  # the share of evidence that is lost there
_PARTLY_CSF, _DEEP_MM, _LINING_MM, _BESIDE_CSF = (0.9, 0.5), -12.0, 2.5, (0.03, 0.25)
_LINING = 0.35  # the share of evidence that is lost there
_SOFT_CLIP = 12.0
# Plaques come in numbers. Each counts as it grows certain, if it lies where little that is normal is bright.
_CERTAIN, _TELLING_WEIGHT, _APART = (4.0, 5.5), 0.8, 2.9
_SEVERAL = (1.2, 3.5)


def plaque_scores(head: Head, flair: FlairScan) -> tuple[torch.Tensor, float]:
    """The scores on its own voxels, and from 0 to 1 how surely the patient has several plaques.

    A plaque is high above its surroundings at full resolution, and deviates from the expected tissue at 2 mm.
    """
    white, grey, _ = head.anatomy.tissues
    weights = flair.weights * ramp(head.anatomy.distance, *_SURFACE_MM) * (1 - _OUTSIDE_WHITE * (1 - blur(white, 2)))
    if head.settings.bright_zones:
        weights *= 1 - _LINING * _beside_ventricles(head, flair)
    grey, weights, mean, precision = flair.own.spread_out(torch.stack([grey, weights, *flair.expected]))
    deviation = (flair.smooth - mean).mul_(precision).relu_()
    contrast = _BRIGHTEST_CORTEX * (flair.cortex - 1)
    height = _height_above_cortex(flair, grey, contrast, head.settings.follow_cortex)
    strength = _STRENGTH * min(_USUAL_CONTRAST / max(contrast, 1e-3), 1) ** 0.5
    scores = soft_clip(height.mul_(deviation).sqrt_().mul_(weights).mul_(strength), _SOFT_CLIP)
    return scores, _several(scores, weights > _TELLING_WEIGHT)


def _beside_ventricles(head: Head, flair: FlairScan) -> torch.Tensor:
    """From 0 to 1 at 2 mm. Their lining and the choroid plexus are bright, and a plaque there reaches farther."""
    csf = torch.maximum(ramp(flair.coarse, *_PARTLY_CSF), head.anatomy.tissues[2]) * (head.anatomy.distance < _DEEP_MM)
    return ramp(blur(csf, _LINING_MM), *_BESIDE_CSF)


def _height_above_cortex(flair: FlairScan, grey: torch.Tensor, contrast: float, follow: bool) -> torch.Tensor:
    """Above white matter, and above the brightest path from the cortex: a grey-scale reconstruction."""
    own, image = flair.own, flair.smooth
    beside_sulcus = ramp(own.blur((image < _CSF).to(image.dtype), _SULCUS_MM), *_BESIDE_SULCUS)
    ceiling = 1 + contrast * torch.maximum(ramp(grey, *_LIKELY_GREY), beside_sulcus * ramp(grey, *_POSSIBLE_GREY))
    reached = own.reconstructed(ceiling, image, own.for_slices(*_PATH_MM)) if follow else ceiling
    return (image - torch.lerp(reached.clamp(min=1), ceiling, _UNFOLLOWED)).relu_()


def _several(scores: torch.Tensor, telling: torch.Tensor) -> float:
    raised = (scores >= _APART).cpu().numpy()
    if not (box := bounding_box(raised)):
        return 0.0
    labels, count = ndimage.label(raised[box], np.ones((3, 3, 3)))
    peaks = np.zeros(count + 1, np.float32)
    np.maximum.at(peaks, labels[raised[box]], (scores[box] * telling[box]).cpu().numpy()[raised[box]])
    return float(np.interp(np.interp(peaks, _CERTAIN, (0, 1)).sum(), _SEVERAL, (0, 1)))
