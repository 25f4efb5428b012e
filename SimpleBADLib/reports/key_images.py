"""Slices of one study along the template's axes. Only the pixels that are shown are sampled."""

import base64
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from ..core.finding_text import signed
from ..core.resources import TEMPLATE
from ..core.study_record import DisplayScale, Finding
from ..findings.outlines import resampled
from ..findings.regions import REGIONS, atlas
from ..io.grids import RAS_TO_LPS, Grid, affine, apply
from ..io.images import read_image
from ..io.pictures import PLANES, cut, grey_range, in_grey, tile, with_heat

_FIRST_RAS, _SIZE = (-86, -118, -78), (173, 212, 184)  # of the space shown, in millimetres
_ZOOM = 2
_SHOWN_BEYOND_BRAIN_MM = 12  # the skull, but not the face
_MOST_SEQUENCES = 3
_OVERVIEW_HEIGHTS = (-34, -14, 6, 26, 46)
_REGISTRATION_POINT = (14, -18, 14)
_OUTLINE, _LANDMARKS, _UNEXAMINED = (70, 255, 120), (255, 140, 0), (0.15, 0.35, 1.0)


@dataclass(frozen=True, eq=False)
class Layer:
    values: np.ndarray  # (z, y, x)
    to_index: np.ndarray  # 4x4, from template points

    @classmethod
    def on(cls, values: np.ndarray, grid: Grid, from_template: np.ndarray | None = None) -> "Layer":
        return cls(values, grid.to_index if from_template is None else grid.to_index @ from_template)


@dataclass(frozen=True)
class _Slice:
    plane: str
    position: float  # RAS, along the plane's normal

    @classmethod
    def through(cls, plane: str, point_ras: Iterable[float]) -> "_Slice":
        return cls(plane, list(point_ras)[2 - PLANES.index(plane)])

    def of(self, layer: Layer, order: int = 1, outside: float = 0) -> np.ndarray:
        first, size, normal = np.array(_FIRST_RAS, float), list(_SIZE), 2 - PLANES.index(self.plane)
        first[normal], size[normal] = self.position, 1
        grid = Grid(tuple(size), RAS_TO_LPS @ affine(np.eye(3), first))
        return cut(resampled(layer.values, layer.to_index, grid, order, outside), self.plane, 0)


@cache
def _brain_distance() -> Layer:
    values, grid = read_image(TEMPLATE / "brain_distance.nii.gz")
    return Layer.on(values.astype(np.float32), grid)


@cache
def _ventricles() -> Layer:
    labels, grid = atlas()
    return Layer.on((labels == REGIONS.index("lateral ventricle")).astype(np.float32), grid)


@cache
def _brain_points() -> np.ndarray:
    distance = _brain_distance()
    return apply(np.linalg.inv(distance.to_index), 4 * np.argwhere(distance.values[::4, ::4, ::4] < 0)[:, ::-1])


class KeyImages:
    """Each picture is a data URL."""

    def __init__(self, scans: Mapping[str, Layer], reference: str, scores: Layer | None, scale: DisplayScale | None):
        self._scans, self._reference, self._scores, self._scale = scans, reference, scores, scale
        self._windows = {name: _window(scan) for name, scan in scans.items()}
        self._distance = cache(lambda where: where.of(_brain_distance(), outside=np.inf))
        self._grey = cache(self._sample_grey)

    def of_finding(self, finding: Finding, outline: Layer) -> list[str]:
        """Axial in the sequences that cover it and deviate most; then the map, axial and coronal."""
        names = list(finding.deviations or self._scans)[:_MOST_SEQUENCES]
        axial, coronal = (_Slice.through(plane, finding.peak_mni) for plane in ("axial", "coronal"))
        tiles = []
        for name in names:
            title = f"{name} {signed(finding.deviations[name])} SD" if name in finding.deviations else name
            tiles.append(_tile(self._grey(name, axial), axial, title))
        for where in (axial, coronal):
            tiles.append(_tile(self._heat(names[0], where), where, f"Map on {names[0]}"))
        for picture, where in ((tiles[0], axial), (tiles[-1], coronal)):
            around = ndimage.binary_dilation(where.of(outline, order=0), iterations=3)  # so that it hides nothing
            picture.paste(_OUTLINE, mask=_ring(around))
        return list(map(_as_url, tiles))

    def overview(self) -> list[str]:
        slices = [_Slice("axial", height) for height in _OVERVIEW_HEIGHTS]
        title = self._reference if self._scores is None else f"Map on {self._reference}"
        return [_as_url(_tile(self._heat(self._reference, where), where, title)) for where in slices]

    def registration(self) -> list[str]:
        """The reference in three planes and the other sequences in one, under the template's brain and ventricles."""
        urls = []
        for plane in PLANES[::-1]:
            where = _Slice.through(plane, _REGISTRATION_POINT)
            landmarks = _ring((self._distance(where) < 0) & (where.of(_ventricles()) < 0.5))
            for name in dict.fromkeys([self._reference, *(self._scans if plane == "axial" else ())]):
                picture = _tile(self._grey(name, where), where, name)
                picture.paste(_LANDMARKS, mask=landmarks)
                urls.append(_as_url(picture))
        return urls

    def _sample_grey(self, name: str, where: _Slice) -> np.ndarray:
        shown = self._distance(where) < _SHOWN_BEYOND_BRAIN_MM
        return in_grey(np.where(shown, where.of(self._scans[name], outside=np.nan), np.nan), self._windows[name])

    def _heat(self, name: str, where: _Slice) -> np.ndarray:
        grey = self._grey(name, where)
        if self._scores is None or self._scale is None:
            return grey
        scores = where.of(self._scores, order=0, outside=np.nan)
        coloured = with_heat(grey, scores, self._scale.threshold, self._scale.maximum)
        coloured[np.isnan(scores) & (self._distance(where) < -4)] = _UNEXAMINED
        return grey + 0.6 * (coloured - grey)


def _window(scan: Layer) -> tuple[float, float]:
    values = ndimage.map_coordinates(scan.values, apply(scan.to_index, _brain_points()).T[::-1], order=0, cval=np.nan)
    low, high = grey_range(values)
    return low, high + 0.2 * (high - low)  # room for what is brighter than any of the brain


def _tile(rgb: np.ndarray, where: _Slice, title: str) -> Image.Image:
    return tile(rgb, where.plane, _ZOOM, title, font_size=24)


def _ring(mask: np.ndarray) -> Image.Image:
    small = Image.fromarray(mask.astype(np.uint8) * 255)
    large = small.resize((small.width * _ZOOM, small.height * _ZOOM), Image.Resampling.BILINEAR)
    inside = large.point(lambda value: 255 * (value > 127))
    return Image.fromarray((np.asarray(inside) > 0) & (np.asarray(inside.filter(ImageFilter.BoxBlur(2))) < 220))


def _as_url(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=88, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
