"""Lesion masks, as ITK-SNAP, Slicer and scripts save them."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.sequences import without_suffix
from .grids import Grid, in_lps_order
from .images import grid_of, open_image
from .sources import Source, path_of
from .study import Study
from .voxel_checks import is_soft_mask

DRAWN_ON_COLUMN = "mask_on"

_LABEL_LINE = re.compile(r'^\s*(\d+)(?:\s+[\d.,]+){6}\s+"(.*)"\s*$', re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Mask:
    inside: np.ndarray  # bool (z, y, x) in LPS order
    grid: Grid
    path: Path
    drawn_on: str | None = None  # a sequence or "template", where the user has said
    absent: tuple[str, ...] = ()  # chosen segment names that the file does not have

    @property
    def content(self) -> list[object]:
        """All that a result depends on, for a hash."""
        voxels = hashlib.sha256(self.inside.data).hexdigest()
        return [voxels, self.grid.size, self.grid.to_world.round(4).tolist(), self.drawn_on]


@dataclass(frozen=True)
class _Segment:
    name: str
    value: int
    layer: int = 0


def read_study_mask(study: Study, labels: Sequence[str] = (), label_file: Path | None = None) -> Mask | None:
    path = study.lesion_mask()
    return read_mask(path, labels, label_file, study.covariates.get(DRAWN_ON_COLUMN)) if path else None


def read_mask(
    source: Source, labels: Sequence[str] = (), label_file: Path | None = None, drawn_on: str | None = None
) -> Mask:
    """The union of `labels`, given by number or name, or of all labels.

    Names are those of a Slicer segmentation, or those in ITK-SNAP's label description file, which by default lies
    beside the mask under the same name.
    """
    image, path = open_image(source, segmentation=True), path_of(source)
    layers = sitk.GetArrayFromImage(image).reshape(*image.GetSize()[::-1], -1)
    segments = _slicer_segments(image, layers.shape[3], path)
    if not segments:
        layers = _as_labels(layers)
    absent: list[str] = []
    if labels:
        inside = np.zeros(layers.shape[:3], dtype=bool)
        for label in labels:
            chosen = _slicer_choice(label, segments, path) if segments else _choice(label, layers, path, label_file)
            absent += [] if chosen else [label]
            for segment in chosen:
                inside |= layers[..., segment.layer] == segment.value
    else:
        inside = (layers > 0).any(3)
    inside, grid = in_lps_order(inside, grid_of(image))
    return Mask(np.ascontiguousarray(inside), grid, path, drawn_on, tuple(absent))


def _as_labels(values: np.ndarray) -> np.ndarray:
    """Whole numbers. Interpolation and scaling leave 0.999 for 1, or a soft edge, which is cut at a half."""
    whole = np.floor(np.nan_to_num(values, posinf=0, neginf=0) + 0.5) if values.dtype.kind == "f" else values
    return (whole > 0) & (values >= whole.max() / 2) if is_soft_mask(whole[..., 0]) else whole


def _slicer_segments(image: sitk.Image, layers: int, path: Path) -> list[_Segment]:
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
    segments = []
    for index in count():
        if f"Segment{index}_ID" not in header:
            break
        # Before Slicer 4.11 each segment had a layer of its own.
        value, layer = header.get(f"Segment{index}_LabelValue", "1"), header.get(f"Segment{index}_Layer", str(index))
        if not (value.isdecimal() and layer.isdecimal() and int(layer) < layers):
            raise InputError(f"{path} is damaged: segment {index} names a label or a layer that cannot exist.")
        segments.append(_Segment(header.get(f"Segment{index}_Name", ""), int(value), int(layer)))
    return segments


def _named(label: str, segments: list[_Segment]) -> list[_Segment]:
    return [segment for segment in segments if segment.name.strip().casefold() == label.casefold()]


def _slicer_choice(label: str, segments: list[_Segment], path: Path) -> list[_Segment]:
    if not label.isdecimal():
        return _named(label, segments)
    numbered = [segment for segment in segments if segment.value == int(label)]
    if len(numbered) > 1:
        names = " and ".join(repr(segment.name) for segment in numbered)
        raise InputError(f"In {path}, {names} have the label {label} on different layers. Choose them by name.")
    return numbered


def _choice(label: str, values: np.ndarray, path: Path, label_file: Path | None) -> list[_Segment]:
    if label.isdecimal():
        chosen = [_Segment(label, int(label))]
    else:
        beside = (path.with_name(without_suffix(path.name) + suffix) for suffix in (".label", ".txt"))
        label_file = label_file or next((file for file in beside if file.is_file()), None)
        if label_file is None:
            raise InputError(f"{path} has no label names. Give {label!r} by number, or name a label description file.")
        described = [_Segment(name, value) for value, name in read_label_file(label_file).items()]
        if not (chosen := _named(label, described)):
            names = ", ".join(segment.name for segment in described[:20])
            raise InputError(f"{label_file} has no label {label!r}. It has {names}.")
    if any(segment.value == 0 for segment in chosen):
        raise InputError(f"The label {label!r} is the background of {path}, and cannot be the lesion.")
    if any(segment.value == 1 for segment in chosen) and np.isin(values, (0, 255)).all():
        return [_Segment(label, 255)]
    return chosen


def read_label_file(path: Path) -> dict[int, str]:
    """ITK-SNAP's label descriptions: the name of each value."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from error
    if not (names := {int(value): name for value, name in _LABEL_LINE.findall(text)}):
        raise InputError(f"{path} is not an ITK-SNAP label description file.")
    return names
