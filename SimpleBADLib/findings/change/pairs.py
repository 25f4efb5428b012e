"""One sequence of both exams, aligned and matched on the lattice."""

from dataclasses import dataclass

import numpy as np
import torch

from .distortion import Distortion, fit_distortion
from .intensities import Matching, robust_weights, sampled
from .lattice import resized, shape_at, template_on_lattice
from .resolution import PlacedScan, Softened, common_blur, equally_sharp

_REACH_MM, _BRAIN_MM = 7.0, -1.0  # from the template's brain
_COARSE_MM = 4.0
_FEWEST_VOXELS = 600  # of that size: 40 ml
_WHOLE = 0.95
_SHARPNESS_SAMPLES, _LEAST_WEIGHT = 50_000, 0.1


@dataclass(frozen=True, eq=False)
class ImagePair:
    images: torch.Tensor  # (2, z, y, x): then and now, with the brain's median near 1; NaN unless both cover it
    normal: torch.Tensor  # bool (z, y, x): brain without a lesion in either
    blur_mm: np.ndarray  # of the coarser scan, along the lattice's x, y and z
    distortion: Distortion
    matching: Matching

    @classmethod
    def of(cls, then: PlacedScan, now: PlacedScan, lesions: torch.Tensor) -> "ImagePair | None":
        """`lesions` is bool (z, y, x), with a margin. None if the scans share too little of the brain."""
        device, shape, coarse_shape = lesions.device, tuple(lesions.shape), shape_at(_COARSE_MM)
        earlier, later = Softened.of(then, now, device), Softened.of(now, then, device)
        distance = template_on_lattice("brain_distance", shape, device)
        normal = (distance < _BRAIN_MM) & ~lesions
        blurred = [scan.coarsened(_COARSE_MM) for scan in (earlier, later)]
        coarse = torch.stack([scan.on(coarse_shape) for scan in blurred])
        coarse_normal = resized(normal.float(), coarse_shape) > _WHOLE
        if (coarse_normal & ~coarse.sum(0).isnan()).sum() < _FEWEST_VOXELS:
            return None
        distortion = fit_distortion(blurred[0], coarse, coarse_normal)

        current = later.on(shape)
        inside = ((distance < _REACH_MM) & ~current.isnan()).flatten().nonzero()[:, 0]
        prior = torch.full_like(current, torch.nan)
        prior.view(-1)[inside] = earlier.at(distortion.points(shape, inside))
        missing = prior.isnan()
        images, normal = torch.stack([prior, current.masked_fill_(missing, torch.nan)]), normal & ~missing
        share = resized((~missing).float(), coarse_shape)
        coarse = resized(images.nan_to_num(), coarse_shape) / share.clamp(min=_WHOLE)
        brain = (share > _WHOLE) & (template_on_lattice("brain_distance", coarse_shape, device) < _BRAIN_MM)
        matching = Matching.of(coarse, coarse_normal & brain, brain)
        images = matching.applied(images)

        trusted = sampled(normal, _SHARPNESS_SAMPLES)
        residuals = images.flatten(1)[:, trusted].diff(dim=0)[0]
        trusted = trusted[robust_weights(residuals, slice(None)) > _LEAST_WEIGHT]
        return cls(equally_sharp(images, trusted), normal, common_blur(then, now), distortion, matching)

    def agreement(self) -> float:
        """The correlation of the two images in the normal brain."""
        return float(torch.corrcoef(self.images.flatten(1)[:, sampled(self.normal)])[0, 1])
