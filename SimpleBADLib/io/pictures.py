"""Axial, coronal and sagittal pictures of volumes on a model's grid, with their sides marked."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import binary_erosion

PLANES = ("axial", "coronal", "sagittal")
_SIDES = {"axial": ("R", "L"), "coronal": ("R", "L"), "sagittal": ("A", "P")}
_font = cache(ImageFont.load_default)


def cut(volume: np.ndarray, plane: str, index: int) -> np.ndarray:
    """A slice of (z, y, x), whose axes run to superior, anterior and right, as radiologists view it."""
    return volume.take(index, axis=PLANES.index(plane))[::-1, ::-1]


def grey_range(volume: np.ndarray) -> tuple[float, float]:
    known = volume[np.isfinite(volume)]
    low, high = np.quantile(known, (0.002, 0.995)) if known.size else (0.0, 1.0)
    return float(low), float(high if high > low else low + 1)


def in_grey(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """(rows, columns) to RGB between 0 and 1."""
    grey = np.nan_to_num(np.clip((values - limits[0]) / (limits[1] - limits[0]), 0, 1))
    return np.repeat(grey[..., None], 3, axis=2)


def with_outline(rgb: np.ndarray, mask: np.ndarray, colour: tuple[float, float, float]) -> np.ndarray:
    return np.where((mask & ~binary_erosion(mask))[..., None], colour, rgb)


def with_heat(rgb: np.ndarray, scores: np.ndarray, threshold: float, maximum: float) -> np.ndarray:
    """Red at the threshold, yellow at the maximum."""
    level = np.nan_to_num(np.clip((scores - threshold) / (maximum - threshold), 0, 1))
    heat = np.stack([np.ones_like(level), level, np.zeros_like(level)], axis=2)
    return np.where((scores >= threshold)[..., None], heat, rgb)


def tile(rgb: np.ndarray, plane: str, zoom: int, title: str = "", font_size: int = 14) -> Image.Image:
    picture = Image.fromarray((rgb * 255).round().astype(np.uint8))
    picture = picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.BILINEAR)
    left, right = _SIDES[plane]
    _write(picture, (3, picture.height / 2), left, "lm", font_size)
    _write(picture, (picture.width - 3, picture.height / 2), right, "rm", font_size)
    _write(picture, (3, 2), title, "la", font_size)
    return picture


def sheet(rows: list[list[Image.Image]], caption: str) -> Image.Image:
    """Tiles in rows, above a caption of one or more lines."""
    width, height = (max(picture.size[axis] for row in rows for picture in row) + 4 for axis in (0, 1))
    page = Image.new("RGB", (width * max(map(len, rows)), height * len(rows) + 20 * (caption.count("\n") + 1) + 8))
    for row_index, row in enumerate(rows):
        for column, picture in enumerate(row):
            page.paste(picture, (column * width, row_index * height))
    _write(page, (6, height * len(rows) + 4), caption, "la")
    return page


def _write(picture: Image.Image, position: tuple[float, float], text: str, anchor: str, size: int = 14) -> None:
    text = text.replace("−", "-")  # which the font lacks
    ImageDraw.Draw(picture).text(position, text, "white", _font(size), anchor, stroke_width=1, stroke_fill="black")
