"""A scan's own slices as radiologists view them. Points are the template's, so sides are those of the findings."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

from ..core.resources import TEMPLATE
from ..core.sequence_kinds import BRIGHT
from ..core.sequences import kind_of
from ..core.study_record import VoxelLayout
from ..findings.outlines import resampled
from ..io.grids import Grid, affine, apply, in_lps_order
from ..io.images import read_image
from ..io.pictures import grey_range
from ..io.scans import Scan

SAGITTAL, CORONAL, AXIAL = 0, 1, 2  # the axis across the plane
PLANE_NAMES = ("sagittal", "coronal", "axial")

_ACROSS = {SAGITTAL: [1, 2], CORONAL: [0, 2], AXIAL: [0, 1]}  # the axes of columns and rows
_SHOWN_BEYOND_BRAIN_MM = 12  # the skull, but not the face
_FACE_MASK_STEP_MM = 4
_REFORMATTABLE_MM = 2.05  # slices up to this thickness can be read in any plane
_WINDOW_DEPTH_MM = 5  # the window is set on deeper brain, so that no fat enters it
_DIFFERENCE_WINDOW = 0.35  # of the scan's window, to each side of no change
_TISSUE, _TISSUE_BESIDE_FLUID = 0.3, 0.42  # the darkest that tissue is shown, as a share of white
_HEADROOM = 0.3  # of the window, for what is brighter than nearly all of the brain


@dataclass(frozen=True, eq=False)
class Layer:
    values: np.ndarray  # (z, y, x)
    to_index: np.ndarray  # 4x4, from template points

    @classmethod
    def on(cls, values: np.ndarray, grid: Grid, from_template: np.ndarray | None = None) -> "Layer":
        return cls(values, grid.to_index if from_template is None else grid.to_index @ from_template)


@dataclass(frozen=True, eq=False)
class Counterpart:
    """An image in a scan's own units that is shown on that scan's slices: its prior, or their subtraction."""

    layer: Layer
    is_difference: bool = False


@cache
def brain_distance() -> Layer:
    values, grid = read_image(TEMPLATE / "brain_distance.nii.gz")
    return Layer.on(values.astype(np.float32), grid)


@cache
def _brain_points() -> np.ndarray:
    distance = brain_distance()
    return apply(
        np.linalg.inv(distance.to_index), 4 * np.argwhere(distance.values[::4, ::4, ::4] < -_WINDOW_DEPTH_MM)[:, ::-1]
    )


def _window(sequence: str, brain: np.ndarray) -> tuple[float, float]:
    """From samples of the brain. Bright fluid or a mass may saturate, so that tissue is not too dark to read."""
    low, high = grey_range(brain)
    high += _HEADROOM * (high - low)
    if (tissue := brain[brain > low]).size:
        is_bright = kind_of(sequence).fluid == BRIGHT
        low, least = (min(low, 0), _TISSUE_BESIDE_FLUID) if is_bright else (low, _TISSUE)
        high = min(high, low + (float(np.median(tissue)) - low) / least)
    return low, high


class Slices:
    """One scan, with its axes permuted and flipped to run to the patient's left, posterior and superior."""

    def __init__(self, name: str, scan: Scan, from_template: np.ndarray, layout: VoxelLayout) -> None:
        self.name, self._layout, self._to_voxels = name, layout, np.array(layout.to_voxels)
        in_template = Grid(scan.grid.size, np.linalg.inv(from_template) @ scan.grid.to_world)
        self._values, self.grid = in_lps_order(scan.values, in_template)
        self.to_index = self.grid.to_index
        self.spacing = Grid(self.grid.size, from_template @ self.grid.to_world).spacing  # in the patient
        self._numbering_step = (self._to_voxels @ self.grid.to_world)[layout.slice_axis, :3]
        self._numbered_plane = int(np.abs(self._numbering_step).argmax())
        self.reads_in_any_plane = bool(self.spacing.max() <= _REFORMATTABLE_MM)
        self.plane = AXIAL if self.reads_in_any_plane else self._numbered_plane
        self.is_reformatted = self.plane != self._numbered_plane
        indices = apply(self.to_index, _brain_points()).T[::-1]
        self._window = _window(name, ndimage.map_coordinates(self._values, indices, order=0, cval=np.nan))
        self._faceless: dict[tuple[int, int], Image.Image] = {}

    def index_at(self, plane: int, point: np.ndarray) -> int:
        return round(float(apply(self.to_index, point)[plane]))

    def covers(self, point: np.ndarray) -> bool:
        index = apply(self.to_index, point).round()
        return bool(((index >= 0) & (index < self.grid.size)).all())

    def number_at(self, point: np.ndarray) -> str:
        """Such as "series 5, image 14", "slice 14/24" or "sagittal slice 88/176"."""
        layout, numbers = self._layout, self._layout.slice_numbers
        index = round(float(apply(self._to_voxels, point)[layout.slice_axis]))
        number = numbers[min(max(index, 0), len(numbers) - 1)]
        words = f"image {number}" if layout.numbered_by_dicom else f"slice {number}/{len(numbers)}"
        words = f"{PLANE_NAMES[self._numbered_plane]} {words}" if self.is_reformatted else words
        return words if layout.series_number is None else f"series {layout.series_number}, {words}"

    @property
    def numbering(self) -> str:
        """How `number_at` counts."""
        if self._layout.numbered_by_dicom:
            return "by DICOM image number"
        rising = (self._numbering_step[self._numbered_plane] > 0) == (self._layout.slice_numbers[0] == 1)
        ends = (("the right", "the left"), ("the front", "the back"), ("below", "above"))[self._numbered_plane]
        return f"from {ends[0 if rising else 1]}"

    def grey(self, plane: int, index: int, box: np.ndarray, counterpart: Counterpart | None) -> Image.Image:
        """A box (left, top, right, bottom) of a slice, at a pixel a voxel and in the order of the axes."""
        size, (low, high) = box[2:] - box[:2], self._window
        if not 0 <= index < self.grid.size[plane]:
            return Image.new("L", tuple(size.tolist()))
        if counterpart:
            values = self.sample(counterpart.layer, plane, index, box[:2] - 0.5, size, size, order=1, outside=0)
            if counterpart.is_difference:
                low, high = -(high - low) * _DIFFERENCE_WINDOW, (high - low) * _DIFFERENCE_WINDOW
        else:
            whole = np.moveaxis(self._values, 2 - plane, 0)[index]
            values = np.asarray(Image.fromarray(whole).crop(tuple(box.tolist())))  # which pads what lies beyond it
        shown = np.asarray(self._without_face(plane, index).crop(tuple(box.tolist())))
        return Image.fromarray((np.nan_to_num((values - low) / (high - low)).clip(0, 1) * shown).astype(np.uint8))

    def _without_face(self, plane: int, index: int) -> Image.Image:
        """255 where a slice may be shown."""
        if (plane, index) not in self._faceless:
            size, spacing = np.array(self.grid.size)[_ACROSS[plane]], self.spacing[_ACROSS[plane]]
            rectangle = np.full(2, -0.5), size, np.ceil(size * spacing / _FACE_MASK_STEP_MM).astype(int)
            distance = self.sample(brain_distance(), plane, index, *rectangle, order=1, outside=np.inf)
            fading = np.nan_to_num((_SHOWN_BEYOND_BRAIN_MM - distance) / _FACE_MASK_STEP_MM + 0.5).clip(0, 1)
            coarse = Image.fromarray((255 * fading).astype(np.uint8))
            self._faceless[plane, index] = coarse.resize(tuple(size.tolist()), Image.Resampling.BILINEAR)
        return self._faceless[plane, index]

    def sample(
        self,
        layer: Layer,
        plane: int,
        index: int,
        corner: np.ndarray,
        extent: np.ndarray,
        pixels: np.ndarray,
        order: int,
        outside: float,
    ) -> np.ndarray:
        """A layer as (rows, columns) over a rectangle of a slice, whose corner and extent are in voxels."""
        across, step = _ACROSS[plane], extent / pixels
        linear, offset = np.zeros((3, 3)), np.full(3, float(index))
        linear[across, [0, 1]], offset[across] = step, corner + step / 2
        grid = Grid((*pixels.tolist(), 1), self.grid.to_world @ affine(linear, offset))
        return resampled(layer.values, layer.to_index, grid, order, outside)[0]


class View:
    """A rectangle of one slice, with the patient's right (or front) on the left and the front (or top) above."""

    def __init__(
        self, slices: Slices, plane: int, index: int, centre: np.ndarray, width_mm: float, pixels: tuple[int, int]
    ) -> None:
        self.slices, self.plane, self.index, self.pixels = slices, plane, index, pixels
        self.pixel_mm, self._across = width_mm / pixels[0], _ACROSS[plane]
        self._extent = np.array(pixels) * self.pixel_mm / slices.spacing[self._across]
        self._corner = apply(slices.to_index, centre)[self._across] - self._extent / 2
        self._upright = slice(None, None, 1 if plane == AXIAL else -1)

    def grey(self, counterpart: Counterpart | None = None) -> Image.Image:
        box = np.concatenate([self._corner, self._corner + self._extent]) + 0.5  # PIL counts from a pixel's edge
        margin = 3  # voxels that the interpolation reads
        whole = np.floor(box).astype(int) + margin * np.array([-1, -1, 1, 1])
        cropped = self.slices.grey(self.plane, self.index, whole, counterpart)
        picture = cropped.resize(self.pixels, Image.Resampling.BICUBIC, tuple((box - np.tile(whole[:2], 2)).tolist()))
        return picture if self.plane == AXIAL else picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM)

    def sample(self, layer: Layer, step: int, order: int = 0, outside: float = 0) -> np.ndarray:
        """A layer at every `step` pixels."""
        rectangle = self._corner, self._extent, np.array(self.pixels) // step
        return self.slices.sample(layer, self.plane, self.index, *rectangle, order, outside)[self._upright]

    def pixel_at(self, point: np.ndarray) -> np.ndarray:
        column, row = (apply(self.slices.to_index, point)[self._across] - self._corner) / self._extent
        return np.array([column, row if self.plane == AXIAL else 1 - row]) * self.pixels
