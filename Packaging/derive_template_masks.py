"""Derives two of the files in Resources/template: `python -m Packaging.derive_template_masks`.

They are bundled, because a model's voxels must not depend on the version of scipy.
"""

import numpy as np
from scipy import ndimage

from SimpleBADLib.alignment.template import template_image
from SimpleBADLib.core.resources import TEMPLATE
from SimpleBADLib.io.images import write_image

_SKIN_LEVEL = 0.2  # about half of the scalp's brightness in the T1 template


def derive_head_mask() -> np.ndarray:
    """A soft mask, between 0 and 1, whose half level follows the skin."""
    t1, _ = template_image("T1w")
    margin = 4
    head = ndimage.binary_closing(np.pad(t1 > _SKIN_LEVEL, margin, mode="edge"), iterations=3)
    head = head[(slice(margin, -margin),) * 3]
    head = np.stack([ndimage.binary_fill_holes(axial) for axial in head])  # the sinuses are open below
    parts, _ = ndimage.label(head)
    return ndimage.gaussian_filter((parts == np.bincount(parts[head]).argmax()).astype(np.float32), 1.0)


def derive_brain_distance() -> np.ndarray:
    """Millimetres from the brain's surface, negative inside, limited to the range that registration uses."""
    brain, grid = template_image("brain_mask")
    inside = brain > 0.5
    half = grid.spacing[0] / 2
    outward, inward = (ndimage.distance_transform_edt(side, grid.spacing) - half for side in (~inside, inside))
    return np.clip(np.where(inside, -inward, outward), -16, 40).round().astype(np.int8)


if __name__ == "__main__":
    write_image(TEMPLATE / "head_mask.nii.gz", np.round(derive_head_mask() * 16) / 16, template_image("T1w")[1])
    write_image(TEMPLATE / "brain_distance.nii.gz", derive_brain_distance(), template_image("T1w")[1])
