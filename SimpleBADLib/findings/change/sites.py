"""Parts the lattice into sites, each of which holds one lesion of either exam or of both."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree

from ...io.grids import Grid
from ...methods.fused.volumes import dilated
from ..clusters import Cluster

_MARGIN_VOXELS = 2


@dataclass(frozen=True, eq=False)
class Lesion:
    """A finding or a candidate of one exam, in the lattice's points."""

    cluster: Cluster
    voxels: np.ndarray  # flat indices

    @classmethod
    def of(cls, cluster: Cluster, grid: Grid) -> "Lesion":
        return cls(cluster, cluster.outline.voxels_of(grid))


@dataclass(frozen=True, eq=False)
class Site:
    then: Cluster | None  # the strongest that reaches into it
    now: Cluster | None
    core: np.ndarray  # flat indices of the outlines
    margin: np.ndarray
    share_of_then: float  # that lies in this site
    outlined_then_mm3: float


def labels_of(lesions: Sequence[Lesion], grid: Grid) -> np.ndarray:
    """Flat, numbered from 1, with the first on top."""
    labels = np.zeros(grid.shape, np.int16).ravel()
    for number, lesion in reversed(list(enumerate(lesions, 1))):
        labels[lesion.voxels] = number
    return labels


def with_margin(labels: np.ndarray, grid: Grid) -> np.ndarray:
    wider = torch.from_numpy(labels).view(grid.shape)
    for _ in range(_MARGIN_VOXELS):
        wider = wider + dilated(wider) * (wider == 0)
    return wider.numpy().ravel()


def sites_of(then: Sequence[Lesion], now: Sequence[Lesion], taken: np.ndarray, grid: Grid) -> list[Site]:
    """One for each current lesion, and then for each earlier one that meets none.

    An earlier lesion that meets several is shared out among them. The flat indices `taken` go to none.
    """
    current, count, volumes = labels_of(now, grid), len(now), np.zeros(1 + len(now) + len(then))
    earlier: dict[int, tuple[Cluster | None, float]] = {}
    labels = current.copy()
    for lesion in reversed(then):
        if len(met := lesion.voxels[current[lesion.voxels] > 0]):
            seeds, voxels = (np.stack(np.unravel_index(flat, grid.shape), 1) for flat in (met, lesion.voxels))
            outside = current[lesion.voxels] == 0
            labels[lesion.voxels[outside]] = current[met[KDTree(seeds).query(voxels[outside])[1]]]
        else:
            count += 1
            labels[lesion.voxels] = count
        for number, held in Counter(labels[lesion.voxels].tolist()).items():
            earlier[number] = lesion.cluster, held / len(lesion.voxels)
            volumes[number] += lesion.cluster.outline.volume_mm3 * held / len(lesion.voxels)
    wider = with_margin(labels, grid)
    wider[taken] = 0
    voxels = np.flatnonzero(wider)
    voxels = voxels[wider[voxels].argsort(kind="stable")]
    parts = np.split(voxels, wider[voxels].searchsorted(np.arange(1, count + 1)))[1:]
    sites = []
    for number, own in enumerate(parts, 1):
        cluster, share = earlier.get(number, (None, 0.0))
        core, later = own[labels[own] > 0], now[number - 1] if number <= len(now) else None
        if later and not len(core):  # the lattice is too coarse to tell it from its neighbour
            core = later.voxels
        sites.append(
            Site(cluster, later.cluster if later else None, core, own[labels[own] == 0], share, volumes[number])
        )
    return sites
