"""Outlines on a scan's own voxels, halfway between a lesion's signal and that of its surroundings."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from ..alignment.template import template_image
from ..io.grids import Grid, affine, apply
from ..io.scans import Scan
from .outlines import TOUCHING, Outline, largest_part, resampled

_DENOISING_MM = 0.6
_CORE_QUANTILE = 0.7  # of a lesion's signal, which stands for it
# A mask is blurred, and these shares of the result mark what surely belongs to it, what may, and its surroundings.
_BORDER_MM, _SURE, _POSSIBLE, _AROUND = 2.0, 0.9, 0.12, 0.004
_MARGIN_MM = 8.0
_SURFACE_MM = -4.0  # from the template's brain: what reaches this far out may go on beyond it
_FARTHEST_MM = 22.0
_NECK_MM, _THICK = 1.5, 0.7  # vessels and dura do not survive this blur at this level
_RADII_MM = (5, 8, 13, 21, 34, 55)  # of the spheres in which a clicked lesion is sought
_LEVELS = (0.5, 0.7)  # of the way from the surroundings to the lesion
_FAINTEST = 0.08  # of the brighter of the two


@dataclass(frozen=True, eq=False)
class _Patch:
    values: np.ndarray  # (z, y, x), denoised; NaN where not covered
    grid: Grid
    spacing: np.ndarray  # of z, y and x

    @classmethod
    def around(cls, outline: Outline, margin_mm: float, scan: Scan, to_scan: np.ndarray) -> "_Patch":
        grid, spacing = Grid(scan.grid.size, np.linalg.inv(to_scan) @ scan.grid.to_world), scan.grid.spacing[::-1]
        sides = zip(outline.box_on(grid, margin_mm), grid.shape, strict=True)
        box = tuple(slice(min(max(side.start, 0), size - 1), max(min(side.stop, size), 1)) for side, size in sides)
        values = ndimage.gaussian_filter(scan.values[box], _DENOISING_MM / spacing, truncate=2)
        return cls(np.where(scan.covered[box], values, np.float32("nan")), grid.cropped(box), spacing)

    def blur(self, mask: np.ndarray, sigma_mm: float) -> np.ndarray:
        return ndimage.gaussian_filter(mask, sigma_mm / self.spacing, output=np.float32, mode="constant")

    def nearness(self, mask: np.ndarray) -> np.ndarray:
        near = self.blur(mask, _BORDER_MM)
        return near / near.max()


def _core_and_surroundings(values: np.ndarray, inside: np.ndarray, near: np.ndarray) -> tuple[float, float] | None:
    """None unless the lesion is the brighter."""
    own, around = (values[where & ~np.isnan(values)] for where in (inside, (near > _AROUND) & (near < _POSSIBLE)))
    if not len(own) or not len(around):
        return None
    core, surroundings = float(np.quantile(own, _CORE_QUANTILE)), float(np.median(around))
    return (core, surroundings) if core > surroundings else None


def refined(outline: Outline, scan: Scan, to_scan: np.ndarray, sign: float) -> Outline:
    """A coarse outline with its border redrawn on a scan, where the lesion is brighter (`sign` 1) or darker (-1)."""
    patch = _Patch.around(outline, _MARGIN_MM, scan, to_scan)
    values, inside = sign * patch.values, outline.on(patch.grid)
    near = patch.nearness(inside)
    if not (levels := _core_and_surroundings(values, inside, near)):
        return outline
    mask = ((near > _POSSIBLE) & (values > np.mean(levels))) | (patch.blur(inside, _BORDER_MM) > _SURE)
    return Outline.of_mask(largest_part(mask, inside), patch.grid)


def beyond_the_brain(outline: Outline, scan: Scan, to_scan: np.ndarray) -> Outline:
    """A bright lesion, with whatever solid part of it lies outside the template's brain.

    Growth that does not end by itself has run into fat or marrow, and is given up.
    """
    distance, template = template_image("brain_distance")
    if resampled(distance, template.to_index, outline.grid, 0)[outline.mask].max() < _SURFACE_MM:
        return outline
    patch = _Patch.around(outline, _FARTHEST_MM, scan, to_scan)
    inside, outside = outline.on(patch.grid), resampled(distance, template.to_index, patch.grid, 0) > _SURFACE_MM
    if not (
        levels := _core_and_surroundings(
            np.where(outside & ~inside, np.nan, patch.values), inside, patch.nearness(inside)
        )
    ):
        return outline
    core, surroundings = levels
    alike = inside | (outside & (np.abs(patch.values - core) < (core - surroundings) / 2))
    solid = largest_part(inside | (patch.blur(alike, _NECK_MM) > _THICK), inside)
    grown = largest_part(inside | (alike & (patch.blur(solid, _NECK_MM) > _POSSIBLE)), inside)
    return outline if _reaches_a_side(grown & ~inside) else Outline.of_mask(grown, patch.grid)


def _reaches_a_side(mask: np.ndarray) -> bool:
    return any(mask.take([0, -1], axis).any() for axis in range(3))


def outline_at(point: np.ndarray, scan: Scan, to_scan: np.ndarray) -> Outline | None:
    """The bright or dark lesion at a point, or None if nothing there stands out and ends.

    `to_scan` takes the point to the scan's own points, and the outline lies in the point's space.
    """
    seed = Outline(np.ones((1, 1, 1), bool), Grid((1, 1, 1), affine(np.eye(3), point)))
    for level, radius in product(_LEVELS, _RADII_MM):
        patch = _Patch.around(seed, radius + _BORDER_MM, scan, to_scan)
        centre = apply(patch.grid.to_index, point).round().astype(int)[::-1]
        if (centre < 0).any() or (centre >= patch.grid.shape).any() or np.isnan(patch.values[*centre]):
            return None
        offsets = np.ogrid[tuple(slice(-at, size - at) for at, size in zip(centre, patch.grid.shape, strict=True))]
        away = np.sqrt(sum((offset * step) ** 2 for offset, step in zip(offsets, patch.spacing, strict=True)))
        shell = (away > radius) & (away <= radius + _BORDER_MM) & ~np.isnan(patch.values)
        core, surroundings = patch.values[*centre], np.median(patch.values[shell]) if shell.any() else np.nan
        if abs(core - surroundings) > _FAINTEST * max(abs(core), abs(surroundings)):
            parts = ndimage.label((patch.values - surroundings) / (core - surroundings) > level, TOUCHING)[0]
            if not (lesion := parts == parts[*centre])[away > radius].any():
                return Outline.of_mask(lesion, patch.grid).filled()
    return None
