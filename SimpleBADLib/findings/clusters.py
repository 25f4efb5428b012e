"""The connected parts of a map that lie above a threshold, ranked."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..io.grids import bounding_box

MOST_FINDINGS = 50
_SHOULDER = 0.75  # so that a finding that barely passes has an outline, and one lesion's fragments stay together
_FOOT = 0.25  # below this share of its peak, a strong finding is only its own blur
_NEIGHBOURS = np.ones((3, 3, 3), dtype=bool)


@dataclass(frozen=True, eq=False)
class Cluster:
    voxels: np.ndarray  # (n,) flat indices into the model's grid
    peak: int  # one of them
    strength: float  # the map's value there


def find_clusters(scores: np.ndarray, threshold: float) -> list[Cluster]:
    """All whose peak reaches the threshold, strongest first. `scores` is (z, y, x), and may hold NaN."""
    raised = scores >= _SHOULDER * threshold
    voxels = np.flatnonzero(raised)
    if not len(voxels):
        return []
    box = bounding_box(raised)
    labels, values = ndimage.label(raised[box], _NEIGHBOURS)[0][raised[box]], scores.ravel()[voxels]
    reaching = np.isin(labels, labels[values >= threshold])
    labels, values, voxels = labels[reaching], values[reaching], voxels[reaching]
    order = np.lexsort((-values, labels))
    clusters = []
    for own in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []:
        strength = float(values[own[0]])
        outline = own[values[own] >= np.clip(threshold, _FOOT * strength, _SHOULDER * strength)]
        clusters.append(Cluster(np.sort(voxels[outline]), int(voxels[own[0]]), strength))
    return sorted(clusters, key=lambda cluster: -cluster.strength)
