"""Finds where a study's mask or a user's map lies."""

from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..io.grids import Grid
from ..io.masks import Mask
from ..io.scans import read_scan
from .aligned_study import AlignedStudy
from .masks import Placement, fit_of, mask_in_region, place
from .registration import Alignment, register_study
from .template import template_region

_MOST_OF_THE_BRAIN = 0.5


def locate(path: Path, grid: Grid, drawn_on: str | None, study: AlignedStudy) -> Placement:
    """Places an image. It may lie on a sequence that the model lacks, which is then aligned for this alone."""
    loaded, alignment, device, scans = study.loaded, study.alignment, study.device, study.loaded.scans
    unread = [name for name in loaded.study.images if name not in scans]
    if drawn_on:
        unread = [name for name in unread if name.lower() == drawn_on.lower()]
    elif any(fit_of(grid, scan.grid) > 1 for scan in scans.values()):
        unread = []
    for name in unread:
        scan = read_scan(loaded.study.images[name], name)
        if drawn_on or fit_of(grid, scan.grid) > 1 or grid.size == scan.stored_grid.size:
            reference = alignment.reference
            both = register_study({reference: scans[reference], name: scan}, "torch", device, loaded.start, reference)
            if len(both.passed) < 2:
                raise InputError(f"{path} was drawn on {name}, which could not be aligned.")
            moved = both.transforms[name] @ np.linalg.inv(both.transforms[reference]) @ alignment.transforms[reference]
            transforms, quality = alignment.transforms | {name: moved}, both.quality | alignment.quality
            scans, alignment = scans | {name: scan}, Alignment(reference, transforms, quality, alignment.stripped)
    return place(path, grid, scans, alignment, drawn_on)


def locate_lesions(mask: Mask, study: AlignedStudy) -> Placement:
    placement = locate(mask.path, mask.grid, mask.drawn_on, study)
    if mask_in_region(mask, placement.transform, template_region("brain", 2), study.device).mean() > _MOST_OF_THE_BRAIN:
        raise InputError(f"{mask.path} marks most of the brain. It should mark lesions only.")
    return placement
