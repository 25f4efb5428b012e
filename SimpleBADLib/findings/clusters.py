"""From the kinds of evidence to connected, outlined and ranked candidates. The user's threshold has no part in it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..alignment.template import model_grid
from ..core.options import WEAKEST_CANDIDATE
from ..io.grids import apply, bounding_box
from ..methods.evidence import Evidence
from .outlines import TOUCHING, Outline, united

_EXPLAINED = 0.5  # a cluster adds nothing to earlier outlines that hold this share of it


@dataclass(frozen=True, eq=False)
class Cluster:
    outline: Outline  # connected, in template points
    peak: np.ndarray  # a point in it
    strength: float
    shown_on: str = ""  # the sequence that it is outlined on

    def moved(self, matrix: np.ndarray) -> "Cluster":
        return Cluster(self.outline.moved(matrix), apply(matrix, self.peak), self.strength, self.shown_on)

    def redrawn(self, outline: Outline, shown_on: str) -> "Cluster":
        peak = self.peak if outline.contains(self.peak) else outline.nearest_to(self.peak)
        return Cluster(outline, peak, self.strength, shown_on)


def clusters_in(evidence: Evidence) -> list[Cluster]:
    """Its connected parts whose peak makes them a candidate, strongest first."""
    raised = evidence.scores >= evidence.foot
    inside = (raised if evidence.body is None else raised & evidence.body).cpu().numpy()
    if not (box := bounding_box(inside)):
        return []
    scores, grid, clusters = evidence.scores[box].cpu().numpy(), evidence.grid.cropped(box), []
    for around, part in _parts(inside[box], scores):
        values = scores[around]
        # Without its foot, a part may fall into pieces.
        for within, piece in _parts(part & (values >= evidence.relative_foot * values[part].max()), values):
            outline, heights = Outline(piece, grid.cropped(around).cropped(within)), np.where(piece, values[within], 0)
            peak = apply(outline.grid.to_world, np.array(np.unravel_index(heights.argmax(), piece.shape)[::-1]))
            clusters.append(Cluster(outline, peak, float(heights.max()), *evidence.sequences[:1]))
    return _ranked(clusters)


def _parts(inside: np.ndarray, scores: np.ndarray) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """The box, and the voxels in it, of each connected part that is strong enough."""
    labels = ndimage.label(inside, TOUCHING)[0]
    boxes = ndimage.find_objects(labels)
    for label in np.unique(labels[inside & (scores >= WEAKEST_CANDIDATE)]):
        yield boxes[label - 1], labels[boxes[label - 1]] == label


def _ranked(clusters: list[Cluster]) -> list[Cluster]:
    return sorted(clusters, key=lambda cluster: -cluster.strength)


def find_clusters(kinds: Sequence[Evidence], redraw: Callable[[Cluster], Cluster]) -> list[Cluster]:
    """One for each lesion, however many kinds of evidence found it, strongest first.

    The first kind that finds a lesion outlines it. `redraw` gives a cluster its final outline on a scan.
    """
    lesions = _Lesions()
    for evidence in kinds:
        # Outlines of one kind are apart on its own voxels, even where they share one of ours.
        earlier = lesions.owners.copy() if evidence.sequences else lesions.owners
        for cluster in clusters_in(evidence):
            if not lesions.absorb(cluster, earlier) and not lesions.absorb(cluster := redraw(cluster), earlier):
                lesions.add(cluster, earlier)
    return _ranked(list(lesions.kept.values()))


class _Lesions:
    """The clusters so far. Overlaps are told on a grid of 2 mm, whose voxels hold their owner's key."""

    def __init__(self) -> None:
        self._grid = model_grid(2)
        self.owners = np.zeros(np.prod(self._grid.shape), np.int32)
        self.kept: dict[int, Cluster] = {}
        self._successors = [0]  # by key: that of the cluster that it is now part of

    def _owners_of(self, cluster: Cluster, owners: np.ndarray) -> np.ndarray:
        return np.take(self._successors, owners[cluster.outline.voxels_of(self._grid)])

    def absorb(self, cluster: Cluster, owners: np.ndarray) -> bool:
        """If others hold most of it, it lends its strength to the main one."""
        held = self._owners_of(cluster, owners)
        if np.count_nonzero(held) < _EXPLAINED * len(held):
            return False
        main = int(np.bincount(held[held > 0]).argmax())
        self.kept[main] = replace(self.kept[main], strength=max(self.kept[main].strength, cluster.strength))
        return True

    def add(self, cluster: Cluster, owners: np.ndarray) -> None:
        key, others = len(self._successors), set(self._owners_of(cluster, owners).tolist()) - {0}
        if others:
            parts = sorted([cluster, *map(self.kept.pop, others)], key=lambda part: -part.outline.volume_mm3)
            cluster = _ranked(parts)[0].redrawn(united([part.outline for part in parts]), parts[0].shown_on)
        self._successors = [key if old in others else old for old in self._successors] + [key]
        self.kept[key], self.owners[cluster.outline.voxels_of(self._grid)] = cluster, key
