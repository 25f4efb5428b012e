"""The patient's value at a point, against the normal range of each sequence."""

from dataclasses import dataclass

import numpy as np
import slicer

from .scene import geometry
from .scene.nodes import Volume
from .scene.result import Result

_SPREADS = 2


@dataclass(frozen=True)
class Reading:
    """In the scan's own units. What is not known at the point is NaN."""

    value: float
    expected: float
    spread: float

    @property
    def limits(self) -> tuple[float, float]:
        return self.expected - _SPREADS * self.spread, self.expected + _SPREADS * self.spread

    @property
    def deviation(self) -> float:
        return (self.value - self.expected) / self.spread if self.spread > 0 else np.nan

    @property
    def is_outside(self) -> bool:
        return abs(self.deviation) > _SPREADS


def readings_at(result: Result, point: np.ndarray) -> dict[str, Reading]:
    """At a world position, for the sequences that still lie under the maps."""
    ranges, sequences = result.node.GetNodeReference("ranges"), list(result.record.sequences)
    normal = np.broadcast_to(_voxel(ranges, point) if ranges else np.nan, 2 * len(sequences)).reshape(-1, 2)
    return {
        name: Reading(float(_voxel(scan, point)), *normal[sequences.index(name)].tolist())
        for name, scan in result.scans.items()
        if result.fit(scan).allowed
    }


def _voxel(volume: Volume, point: np.ndarray) -> np.ndarray:
    return geometry.nearest_values(slicer.util.arrayFromVolume(volume), geometry.index_at(volume, point)[None], np.nan)[
        0
    ]
