"""The pictures of a report: findings close up with their locators, an overview, and the registration."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from ..core.study_record import DisplayScale
from ..findings.outlines import Outline
from ..findings.regions import REGIONS, atlas
from ..io.grids import apply
from ..io.pictures import with_heat
from .document import Picture
from .slices import AXIAL, CORONAL, PLANE_NAMES, SAGITTAL, Counterpart, Layer, Slices, View, brain_distance

_HEAD_CENTRE = np.array([0.0, 17.0, 8.0])
_HEAD_MM = 212  # the longer side of a whole slice
_OVERVIEW_HEIGHTS = (-34, -14, 6, 26, 46)
_REGISTRATION_POINT = np.array([-14.0, 18.0, 14.0])
_LEAST_CROP_MM, _CROP_MARGIN_MM, _SCALE_BAR_MM = 44, 14, 10
_MOST_POINTS = 20_000  # of an outline, to find its widest slice
_EXAMINED_DEPTH_MM = 4  # nearer to the template's surface, an unexamined voxel need not be brain
_LARGE, _CONTACT, _CONTACT_LOCATOR, _WHOLE = (320, 320), (192, 192), (128, 192), (320, 384)  # pixels
_OUTLINE, _BOX, _LANDMARKS, _UNEXAMINED = (70, 255, 120), (255, 220, 0), (255, 140, 0), (0.15, 0.35, 1.0)
_MAP_OPACITY = 0.6

# Grey levels of a blurred mask to a line. The first runs outside the mask, so that it hides nothing of a finding.
_AROUND = np.interp(np.arange(256), (3, 9, 26, 44), (0, 255, 255, 0)).astype(int).tolist()
_ALONG = np.interp(np.arange(256), (70, 100, 155, 185), (0, 255, 255, 0)).astype(int).tolist()


@dataclass(frozen=True, eq=False)
class Crop:
    """The square in which a finding is shown, on any sequence."""

    centre: np.ndarray
    width_mm: float
    outline: Layer

    @classmethod
    def around(cls, outline: Outline, slices: Slices, plane: int | None = None) -> "Crop":
        """On the slice that holds most of an outline, which is in template points."""
        plane, points = slices.plane if plane is None else plane, outline.points
        indices = apply(slices.to_index, points[:: len(points) // _MOST_POINTS + 1])
        depths = indices[:, plane].round().clip(0, slices.grid.size[plane] - 1).astype(int)
        counts = np.bincount(depths)
        widest = np.flatnonzero(counts == counts.max())
        depth = widest[np.abs(widest - indices[:, plane].mean()).argmin()]
        low, high = indices[depths == depth].min(0), indices[depths == depth].max(0)
        low[plane] = high[plane] = depth
        width = max(float(((high - low) * slices.spacing).max()) + 2 * _CROP_MARGIN_MM, _LEAST_CROP_MM)
        return cls(apply(slices.grid.to_world, (low + high) / 2), width, Layer.on(outline.mask, outline.grid))


def close_up(crop: Crop, slices: Slices, title: str, outlined: bool, plane: int | None = None) -> Picture:
    """In the plane in which the scan is read, or in another."""
    lines = [slices.number_at(crop.centre)] if plane is None else []
    if plane is not None or slices.is_reformatted:
        title += f", {PLANE_NAMES[slices.plane if plane is None else plane]} reformat"
    plane = slices.plane if plane is None else plane
    return _encoded(_with_sides(_close_up(crop, slices, plane, _LARGE, outlined), plane), title, lines)


def counterpart_close_up(crop: Crop, slices: Slices, counterpart: Counterpart, title: str, outlined: bool) -> Picture:
    picture = _close_up(crop, slices, slices.plane, _LARGE, outlined, counterpart)
    return _encoded(_with_sides(picture, slices.plane), title, ["aligned to this exam"])


def locator(crop: Crop, slices: Slices) -> Picture:
    return _encoded(
        _locator(crop, slices, _LARGE, _HEAD_MM), "Locator", [f"{slices.name}, {PLANE_NAMES[slices.plane]}"]
    )


def contact_print(crop: Crop, slices: Slices, prior: Counterpart | None, title: str, facts: str) -> Picture:
    """A small locator, the prior exam if there is one, and an outlined close-up, side by side."""
    parts = [_locator(crop, slices, _CONTACT_LOCATOR, _HEAD_MM * (1 if slices.plane == SAGITTAL else 0.8))]
    parts += [_close_up(crop, slices, slices.plane, _CONTACT, False, prior)] if prior else []
    parts += [_close_up(crop, slices, slices.plane, _CONTACT, True)]
    picture, left = Image.new("RGB", (sum(part.width + 2 for part in parts) - 2, _CONTACT[1])), 0
    for part in parts:
        picture.paste(part, (left, 0))
        left += part.width + 2
    return _encoded(picture, title, [facts, f"{slices.name}, {slices.number_at(crop.centre)}"])


def overview(slices: Slices, scores: Layer, scale: DisplayScale) -> list[Picture]:
    """Axial slices under the map. `scores` are NaN where not examined."""
    pictures = []
    for height in _OVERVIEW_HEIGHTS:
        point = np.array([*_HEAD_CENTRE[:2], height])
        view = _whole(slices, AXIAL, point)
        values = view.sample(scores, step=2, outside=np.nan)
        unexamined = np.isnan(values) & (_depth(view, step=2) > _EXAMINED_DEPTH_MM)
        colours = with_heat(np.array(_UNEXAMINED), values, scale.threshold, scale.maximum)
        opacity = _MAP_OPACITY * (unexamined | (values >= scale.threshold))
        tint = Image.fromarray((255 * np.dstack([colours, opacity])).astype(np.uint8))
        picture, tint = view.grey().convert("RGB"), tint.resize(view.pixels, Image.Resampling.NEAREST)
        picture.paste(tint, mask=tint)
        number = [slices.number_at(point)] if slices.plane == AXIAL and slices.covers(point) else []
        pictures.append(_encoded(_with_sides(picture, AXIAL), f"Map on {slices.name}", number))
    return pictures


def registration(reference: Slices, others: Sequence[Slices]) -> list[Picture]:
    """The reference in three planes and the others in one, under the template's brain and ventricles."""
    planes = [(reference, plane) for plane in (SAGITTAL, CORONAL, AXIAL)] + [(each, AXIAL) for each in others]
    pictures = []
    for slices, plane in planes:
        view = _whole(slices, plane, _REGISTRATION_POINT)
        tissue = (_depth(view, step=4) > 0) & (view.sample(_ventricles(), step=4, order=1) < 0.5)
        picture = view.grey().convert("RGB")
        picture.paste(_LANDMARKS, mask=_line(tissue, view.pixels, 2.5, _ALONG))
        pictures.append(_encoded(_with_sides(picture, plane), slices.name, [PLANE_NAMES[plane]]))
    return pictures


def _close_up(
    crop: Crop,
    slices: Slices,
    plane: int,
    pixels: tuple[int, int],
    outlined: bool,
    counterpart: Counterpart | None = None,
) -> Image.Image:
    view = View(slices, plane, slices.index_at(plane, crop.centre), crop.centre, crop.width_mm, pixels)
    picture = view.grey(counterpart).convert("RGB")
    if outlined:
        picture.paste(_OUTLINE, mask=_line(view.sample(crop.outline, step=2), pixels, pixels[0] / 80, _AROUND))
    right, bottom = pixels[0] - 8, pixels[1] - 8
    bar = (right - _SCALE_BAR_MM / view.pixel_mm, bottom - 5, right, bottom)
    ImageDraw.Draw(picture).rectangle(bar, "white", "black")
    return picture


def _locator(crop: Crop, slices: Slices, pixels: tuple[int, int], width_mm: float) -> Image.Image:
    view = View(slices, slices.plane, slices.index_at(slices.plane, crop.centre), _HEAD_CENTRE, width_mm, pixels)
    picture, centre, half = view.grey().convert("RGB"), view.pixel_at(crop.centre), crop.width_mm / view.pixel_mm / 2
    ImageDraw.Draw(picture).rectangle([*(centre - half), *(centre + half)], outline=_BOX, width=2)
    return _with_sides(picture, slices.plane)


def _whole(slices: Slices, plane: int, point: np.ndarray) -> View:
    width_mm = _HEAD_MM * (1 if plane == SAGITTAL else _WHOLE[0] / _WHOLE[1])
    return View(slices, plane, slices.index_at(plane, point), _HEAD_CENTRE, width_mm, _WHOLE)


def _depth(view: View, step: int) -> np.ndarray:
    """Below the surface of the template's brain."""
    return -view.sample(brain_distance(), step, order=1, outside=np.inf)


@cache
def _ventricles() -> Layer:
    labels, grid = atlas()
    return Layer.on((labels == REGIONS.index("lateral ventricle")).astype(np.float32), grid)


def _line(mask: np.ndarray, pixels: tuple[int, int], blur: float, levels: list[int]) -> Image.Image:
    small = Image.fromarray(mask.astype(np.uint8) * 255)
    blurred = small.filter(ImageFilter.GaussianBlur(blur * small.width / pixels[0]))
    return blurred.resize(pixels, Image.Resampling.BILINEAR).point(levels)


def _with_sides(picture: Image.Image, plane: int) -> Image.Image:
    size = picture.height // 13
    for letter, column in zip("AP" if plane == SAGITTAL else "RL", (0, picture.width - size), strict=True):
        picture.paste(_letter(letter, size), (column, 0))
    return picture


@cache
def _letter(letter: str, size: int) -> Image.Image:
    mark = Image.new("RGB", (size, size + 4))
    ImageDraw.Draw(mark).text((size / 2, 0), letter, "white", ImageFont.load_default(size), "ma")
    return mark


def _encoded(picture: Image.Image, title: str, lines: Sequence[str]) -> Picture:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=88, subsampling=0)
    return Picture(buffer.getvalue(), picture.height / picture.width, title, lines)
