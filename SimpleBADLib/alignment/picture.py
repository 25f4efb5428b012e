"""A scan under the outline of the template's brain."""

import numpy as np
import torch
from PIL import Image

from ..io.pictures import PLANES, cut, grey_range, in_grey, sheet, tile, with_outline
from ..io.scans import Scan
from .resampling import resample_volumes
from .template import template_region

_OUTLINE_COLOUR, _ZOOM = (1, 0.3, 0), 3
_SLICES = {"axial": 46, "coronal": 56, "sagittal": 50}


def registration_picture(scan: Scan, transform: np.ndarray, caption: str) -> Image.Image:
    brain = template_region("brain", 2)
    volume = resample_volumes(torch.from_numpy(scan.values)[None], scan.grid, brain.grid, transform)[0].numpy()
    limits = grey_range(volume)
    tiles = []
    for plane in PLANES:
        grey, outline = (cut(values, plane, _SLICES[plane]) for values in (volume, brain.mask.numpy()))
        tiles.append(tile(with_outline(in_grey(grey, limits), outline, _OUTLINE_COLOUR), plane, _ZOOM))
    return sheet([tiles], caption)
