"""From the kinds of evidence to connected, outlined and ranked candidates. The user's threshold has no part in it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..alignment.template import model_grid
from ..core.options import WEAKEST_CANDIDATE
from ..io.grids import Grid, apply, bounding_box
from ..methods.evidence import Evidence
from .outlines import TOUCHING, Outline, united

_BLUR = 0.15  # an earlier outline on the same sequence that holds this share of a cluster is its source
_ADDING = 4.5  # the strength that a cluster needs beyond earlier outlines to enlarge them,
_BEYOND_BLUR = 0.9  # as this quantile of its scores there


@dataclass(frozen=True, eq=False)
class Cluster:
    outline: Outline  # connected, in template points
    peak: np.ndarray  # a point in it
    strength: float
    shown_on: str = ""  # the sequence that it is outlined on
    apart: bool = False  # as its evidence

    def moved(self, matrix: np.ndarray) -> "Cluster":
        return replace(self, outline=self.outline.moved(matrix), peak=apply(matrix, self.peak))

    def redrawn(self, outline: Outline, shown_on: str) -> "Cluster":
        peak = self.peak if outline.contains(self.peak) else outline.nearest_to(self.peak)
        return replace(self, outline=outline, peak=peak, shown_on=shown_on)


def clusters_in(evidence: Evidence) -> list[Cluster]:
    """Its connected parts whose peak makes them a candidate, strongest first."""
    raised = evidence.scores >= evidence.foot
    inside = (raised if evidence.body is None else raised & evidence.body).cpu().numpy()
    if not (box := bounding_box(inside)):
        return []
    scores, grid, clusters = evidence.scores[box].cpu().numpy(), evidence.grid.cropped(box), []
    shown_on = evidence.sequences[0] if evidence.sequences else ""
    for around, part in _parts(inside[box], scores):
        values = scores[around]
        # Without its foot, a part may fall into pieces.
        for within, piece in _parts(part & (values >= evidence.relative_foot * values[part].max()), values):
            outline, heights = Outline(piece, grid.cropped(around).cropped(within)), np.where(piece, values[within], 0)
            peak = apply(outline.grid.to_world, np.array(np.unravel_index(heights.argmax(), piece.shape)[::-1]))
            clusters.append(Cluster(outline, peak, float(heights.max()), shown_on, evidence.apart))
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
        scores = evidence.scores.cpu().numpy().ravel()
        for cluster in clusters_in(evidence):
            points = cluster.outline.points
            held = lesions.owners_at(points, lesions.owners)
            if not held.all():  # or else it is an island in another's cavity
                held = lesions.owners_at(points, earlier)
            share = np.count_nonzero(held) / len(held)
            if share >= evidence.explained or (share and _own_strength(cluster, held, scores, evidence.grid) < _ADDING):
                lesions.strengthen(held, cluster.strength)
                continue
            cluster = redraw(cluster)
            if share >= _BLUR and not cluster.apart and lesions.kept[_main(held)].shown_on == cluster.shown_on:
                lesions.strengthen(held, cluster.strength)
            else:
                lesions.add(cluster, earlier)
    return _ranked(list(lesions.kept.values()))


def _own_strength(cluster: Cluster, held: np.ndarray, scores: np.ndarray, grid: Grid) -> float:
    """Of the part that no earlier outline holds, leaving out the few voxels that such a one's blur raises."""
    return float(np.quantile(scores[cluster.outline.voxels_of(grid)][held == 0], _BEYOND_BLUR))


def _main(held: np.ndarray) -> int:
    return int(np.bincount(held[held > 0]).argmax())


class _Lesions:
    """The clusters so far. Overlaps are told on a grid of 2 mm, whose voxels hold their owner's key."""

    def __init__(self) -> None:
        self._grid = model_grid(2)
        self.owners = np.zeros(np.prod(self._grid.shape), np.int32)
        self.kept: dict[int, Cluster] = {}
        self._successors = [0]  # by key: that of the cluster that it is now part of

    def owners_at(self, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        indices = apply(self._grid.to_index, points).round().astype(int)
        return np.take(self._successors, owners[np.ravel_multi_index(tuple(indices.T[::-1]), self._grid.shape, "clip")])

    def strengthen(self, held: np.ndarray, strength: float) -> None:
        main = _main(held)
        self.kept[main] = replace(self.kept[main], strength=max(self.kept[main].strength, strength))

    def add(self, cluster: Cluster, owners: np.ndarray) -> None:
        key, voxels = len(self._successors), cluster.outline.voxels_of(self._grid)
        met = set(np.take(self._successors, owners[voxels]).tolist()) - {0}
        others = {other for other in met if not cluster.apart and not self.kept[other].apart}
        if others:
            parts = sorted([cluster, *map(self.kept.pop, others)], key=lambda part: -part.outline.volume_mm3)
            cluster = _ranked(parts)[0].redrawn(united([part.outline for part in parts]), parts[0].shown_on)
        self._successors = [key if old in others else old for old in self._successors] + [key]
        self.kept[key], self.owners[voxels] = cluster, key
