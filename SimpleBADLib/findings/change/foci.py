"""Lesions that only one exam shows, found in the change map whether or not either exam lists them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.sequences import kind_of
from ...io.grids import apply
from ..clusters import Cluster
from ..outlines import TOUCHING, Outline, largest_part
from .lattice import lattice_of
from .readings import NOW, THEN, Signal
from .scores import CLEAR
from .sites import Lesion

_FOOT = 2.5
_BOX_MARGIN = 4  # voxels
_HALF, _TYPICAL = 0.5, 0.8  # it is outlined at this share of this quantile of the difference
_SPOT_VOXELS = 45  # a wider focus must be clearer, since artefacts are broad and faint
_MOST_REMAINS = 0.4  # of its height: what the other exam may show of it
_MOST_CONTACT = 0.2  # of its surface, with a lesion that the other exam has


@dataclass(frozen=True, eq=False)
class Focus:
    exam: int  # THEN or NOW: the one that shows it
    lesion: Lesion
    margin: np.ndarray  # flat indices
    joined: np.ndarray  # the same of all that differs as much and is connected to it
    stands_alone: bool  # it is a lesion of its own, and not the growth of one that both exams show


def foci_in(focal: np.ndarray, signals: Sequence[Signal], outlined: Sequence[np.ndarray]) -> Iterator[Focus]:
    """`outlined` is flat, for then and now: where each exam has a lesion."""
    for exam, scores in ((NOW, focal), (THEN, -focal)):
        if not (scores >= CLEAR).any():
            continue
        labels = ndimage.label(scores >= _FOOT)[0]
        boxes = ndimage.find_objects(labels)
        for label in np.unique(labels[scores >= CLEAR]):
            sides = zip(boxes[label - 1], scores.shape, strict=True)
            box = tuple(slice(max(side.start - _BOX_MARGIN, 0), min(side.stop + _BOX_MARGIN, n)) for side, n in sides)
            if focus := _focus(exam, scores, box, labels[box] == label, signals, outlined[1 - exam]):
                yield focus


def _focus(
    exam: int,
    scores: np.ndarray,
    box: tuple[slice, ...],
    raised: np.ndarray,
    signals: Sequence[Signal],
    outlined_in_other: np.ndarray,
) -> Focus | None:
    flat, grid = np.ravel_multi_index(tuple(np.mgrid[box]), scores.shape), lattice_of(scores).cropped(box)
    strength = float(scores[box][raised].max())
    top = raised & (scores[box] >= min(CLEAR, _HALF * strength))
    signal, sign = _most_changed(signals, flat[top], exam)
    own, other = sign * signal.departures[exam, flat], sign * signal.departures[1 - exam, flat]
    joined = largest_part(own - other >= _HALF * np.quantile((own - other)[top], _TYPICAL), top)
    inside = largest_part(joined & ndimage.binary_dilation(raised), top)
    shell = ndimage.binary_dilation(inside, TOUCHING) & ~inside
    if strength < CLEAR * np.cbrt(inside.sum() / _SPOT_VOXELS):
        return None
    around = np.median(other[shell])
    is_absent = other[inside].mean() - around < _MOST_REMAINS * (own[inside].mean() - around)
    contact = (outlined_in_other[flat] & (other > _HALF * np.median(own[inside])))[shell].mean()
    peak = np.unravel_index(np.where(inside, scores[box], -np.inf).argmax(), inside.shape)
    cluster = Cluster(
        Outline.of_mask(inside, grid), apply(grid.to_world, np.array(peak[::-1])), strength, signal.sequence
    )
    return Focus(exam, Lesion(cluster, flat[inside]), flat[shell], flat[joined], is_absent and contact < _MOST_CONTACT)


def _most_changed(signals: Sequence[Signal], voxels: np.ndarray, exam: int) -> tuple[Signal, int]:
    """The sequence on which that exam differs most from the other, and whether it is brighter (1) or darker (-1)."""
    choices = []
    for signal in signals:
        gain = (signal.departures[exam, voxels] - signal.departures[1 - exam, voxels]).mean()
        choices.append((abs(gain) * kind_of(signal.sequence).weights[int(gain < 0)], signal, 1 if gain > 0 else -1))
    return max(choices, key=lambda choice: choice[0])[1:]
