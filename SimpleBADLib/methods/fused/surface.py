"""Where the patient's own brain ends. The template's surface can be several millimetres off, and take in marrow."""

import torch

from .volumes import blur, closed

_BEYOND_BRAIN_MM = 2.0  # examined beyond the fitted surface
_CERTAIN_MM = -12.0  # what lies deeper is brain however the surface errs
# Of the brain's median on FLAIR:
_TISSUE, _NOT_DARK, _MARROW = 0.72, 0.6, 1.2
_GAP, _BRIGHTEST_BANK = 0.8, 1.3  # a thin gap is darker than this share of its banks
_VOTE, _STEPS, _STEP_MM = 0.18, 10, 2.0
_APART = 0.3


def joined_to_brain(flair: torch.Tensor, distance: torch.Tensor) -> torch.Tensor:
    """(z, y, x): the share of the tissue around each voxel that is continuous with the depth of the brain.

    The brain grows outwards wherever enough of the neighbourhood is already brain. It thus passes around sulci, but
    neither across the dark inner table of the skull nor through a small bridge.
    """
    flair = flair.nan_to_num()
    tissue = (flair > _TISSUE) & (flair > _GAP * closed(flair).clamp(max=_BRIGHTEST_BANK))
    certain = distance < _CERTAIN_MM
    brain = certain & tissue
    for _ in range(_STEPS):
        brain |= tissue & (blur(brain.float(), _STEP_MM) > _VOTE)
    brain |= certain
    near_brain, near_tissue = blur(torch.stack([brain, brain | (flair > _NOT_DARK)]).float(), _STEP_MM)
    return near_brain / (near_tissue + 0.02)


def without_skull(
    distance: torch.Tensor, flair: torch.Tensor | None = None, joined: torch.Tensor | None = None
) -> torch.Tensor:
    """Bool (z, y, x): the fitted brain and its rim, less what is bright behind a dark gap."""
    inside = distance < _BEYOND_BRAIN_MM
    return inside if flair is None or joined is None else inside & ~((flair > _MARROW) & (joined < _APART))
