"""Finds where a study's mask or a user's map lies."""

from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from ..io.grids import Grid
from ..io.masks import Mask
from ..io.scans import read_scan
from .aligned_study import AlignedStudy
from .masks import CROP, Placement, fit_of, mask_in_region, place
from .registration import register_beside
from .template import template_region

_MOST_OF_THE_BRAIN = 0.5


def locate(path: Path, grid: Grid, drawn_on: str | None, study: AlignedStudy) -> Placement:
    """Places an image. It may lie on a sequence that the model lacks, which is then aligned for this alone."""
    loaded, alignment, device, scans = study.loaded, study.alignment, study.device, study.loaded.scans
    unread = [name for name in loaded.study.images if name not in scans]
    if drawn_on:
        unread = [name for name in unread if name.lower() == drawn_on.lower()]
    elif any(fit_of(grid, scan.grid) >= CROP for scan in scans.values()):
        unread = []
    for name in unread:
        scan = read_scan(loaded.study.images[name], name)
        if drawn_on or fit_of(grid, scan.grid) >= CROP or grid.size == scan.stored_grid.size:
            if (transform := register_beside(scan, scans, alignment, device)) is None:
                raise InputError(f"{path} was drawn on {name}, which could not be aligned.")
            quality = alignment.quality | {name: alignment.quality[alignment.reference]}  # only `passed` is read
            alignment = replace(alignment, transforms=alignment.transforms | {name: transform}, quality=quality)
            scans = scans | {name: scan}
    return place(path, grid, scans, alignment, drawn_on)


def locate_lesions(mask: Mask, study: AlignedStudy) -> Placement:
    placement = locate(mask.path, mask.grid, mask.drawn_on, study)
    if mask_in_region(mask, placement.transform, template_region("brain", 2), study.device).mean() > _MOST_OF_THE_BRAIN:
        raise InputError(f"{mask.path} marks most of the brain. It should mark lesions only.")
    return placement
