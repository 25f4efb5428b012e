"""Gives each lesion of either exam a verdict, and adds those that only the change map shows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..clusters import Cluster
from ..outlines import Outline
from .foci import Focus, foci_in
from .lattice import lattice_of
from .readings import NOW, THEN, Signal
from .scores import ChangeMaps
from .sites import Lesion, labels_of, sites_of
from .verdicts import ONLY_IN, Verdict, verdict_on

_MOSTLY, _LITTLE = 0.5, 0.15
_FAIR_SHARE = 0.35  # of a focus, which an exam's own outlines must have to stand for it


def judge(
    then: Sequence[Lesion], now: Sequence[Lesion], maps: ChangeMaps, signals: Sequence[Signal], threshold: float
) -> list[Verdict]:
    """A new lesion that adjoins an old one is parted from it, and what is left is read again."""
    grid, lesions, taken = lattice_of(maps.overall), [list(then), list(now)], [np.zeros(0, int)]

    def on_sites() -> list[Verdict]:
        sites = sites_of(lesions[THEN], lesions[NOW], np.concatenate(taken), grid)
        return [verdict for site in sites if (verdict := verdict_on(site, signals, maps.overall, threshold))]

    verdicts, parted, confirmed = on_sites(), list[Verdict](), set[Cluster]()
    alone = {verdict.cluster for verdict in verdicts if verdict.change in ONLY_IN.values()}
    outlined = [labels_of(own, grid) > 0 for own in lesions]
    in_findings = [labels_of([one for one in own if one.cluster.strength >= threshold], grid) > 0 for own in lesions]
    for focus in foci_in(maps.focal, signals, outlined):
        exam, other, voxels = focus.exam, 1 - focus.exam, focus.lesion.voxels
        near = _marks(maps.focal.size, focus.joined, focus.margin)
        known = [lesion for lesion in lesions[exam] if lesion.cluster in alone and near[lesion.voxels].any()]
        if _stand_for(known, focus):
            confirmed |= {lesion.cluster for lesion in known}
            continue
        reach = _marks(maps.focal.size, voxels, focus.margin)
        shares = {lesion: reach[lesion.voxels].mean() for own in lesions for lesion in own}
        if not focus.stands_alone or in_findings[other][voxels].mean() > _MOSTLY:
            continue
        if any(shares[lesion] > _MOSTLY and lesion.cluster.strength >= threshold for lesion in lesions[other]):
            continue
        within = [
            one for one in lesions[exam] if shares[one] > _MOSTLY and outlined[other][one.voxels].mean() < _LITTLE
        ]
        chosen = within if _stand_for(within, focus) else [focus.lesion]
        parted += [Verdict(lesion.cluster, ONLY_IN[exam], changed=lesion.voxels) for lesion in chosen]
        taken += [voxels, focus.margin, *(lesion.voxels for lesion in chosen)]
        lesions = [[one for one in own if one not in within and shares[one] < 1 - _LITTLE] for own in lesions]
        lesions[exam] = [_without(one, focus.lesion) if shares[one] else one for one in lesions[exam]]
    verdicts = on_sites() if parted else verdicts
    return parted + [replace(each, is_finding=True) if each.cluster in confirmed else each for each in verdicts]


def _marks(size: int, *voxels: np.ndarray) -> np.ndarray:
    marks = np.zeros(size, bool)
    marks[np.concatenate(voxels)] = True
    return marks


def _stand_for(lesions: Sequence[Lesion], focus: Focus) -> bool:
    return sum(len(lesion.voxels) for lesion in lesions) >= _FAIR_SHARE * len(focus.lesion.voxels)


def _without(lesion: Lesion, other: Lesion) -> Lesion:
    cluster, outline = lesion.cluster, lesion.cluster.outline
    mask, voxels = outline.mask & ~other.cluster.outline.on(outline.grid), np.setdiff1d(lesion.voxels, other.voxels)
    if not mask.any() or not len(voxels):
        return lesion
    return Lesion(cluster.redrawn(Outline.of_mask(mask, outline.grid), cluster.shown_on), voxels)
