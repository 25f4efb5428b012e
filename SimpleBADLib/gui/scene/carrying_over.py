"""Carries a review over to the findings of a new computation of the same scans."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import slicer

from ...core.errors import InputError
from ...core.review import ACCEPTED, Review
from . import drawings, geometry, outlines
from .findings import Findings
from .nodes import Volume
from .result import Result
from .segments import Mask

_SAME_FINDING = 0.4  # the least Dice overlap of two outlines of one finding


@dataclass(frozen=True, eq=False)
class EarlierReview:
    """All that is needed of a result that is about to be replaced."""

    review: Review
    scan: Volume
    maps_to_scan: np.ndarray
    found: dict[int, Mask]  # the method's outlines of the findings that the reader has worked on
    drawn: dict[int, Mask]

    @classmethod
    def of(cls, result: Result, scans: Mapping[str, Volume]) -> "EarlierReview | None":
        """None unless it shares one of `scans`, by which the two are laid over each other."""
        shared = next(((name, scan) for name, scan in result.scans.items() if scan in scans.values()), None)
        if not (shared and result.outlines):
            return None
        try:
            maps_to_scan, drawn = result.placements.maps_to_scan(*shared), drawings.drawings_of(result, cached=False)
        except InputError:  # under a warp
            return None
        review = drawings.with_drawings(result.review, drawn)
        touched = {*review.accepted, *review.rejected, *review.comments, *review.regions, *drawn}
        voxels = outlines.voxels_of(result.outlines)
        found = {number: Mask.of_indices(voxels[number]) for number in touched & voxels.keys()}
        return cls(review, shared[1], maps_to_scan, found, {number: each.mask for number, each in drawn.items()})

    def carry_to(self, result: Result) -> bool:
        """An accepted finding that is no longer found stays, as one that the reader added. False if nothing can go."""
        sequence = next((name for name, scan in result.scans.items() if scan is self.scan), None)
        if not (sequence and result.outlines):
            return False
        to_new = np.linalg.inv(result.placements.maps_to_scan(sequence, self.scan)) @ self.maps_to_scan
        old, new, masks = self.review, Review(), {}
        taken, free = set(), max([0, *new.known(result.record)]) + 1
        for number, earlier in (self.drawn | self.found).items():
            match = _match(earlier.moved(to_new), result.outlines)
            if match is None or match in taken:
                if old.verdict(number) != ACCEPTED:
                    continue
                match, free = free, free + 1
                masks[match] = earlier
            taken.add(match)
            if number in self.drawn:
                masks[match] = self.drawn[number]
            new.decide(match, old.verdict(number))
            for before, after in ((old.comments, new.comments), (old.regions, new.regions), (old.names, new.names)):
                new.set_text(after, match, before.get(number, ""))
        result.keep_document("review", new)
        Findings(result).take_outlines({number: mask.moved(to_new) for number, mask in masks.items()}, new)
        return True


def _match(mask: Mask, layer: Volume) -> int | None:
    """The number in `layer` that has nearly the same outline."""
    overlaps = np.bincount(geometry.nearest_values(slicer.util.arrayFromVolume(layer), mask.indices), minlength=2)
    number = int(overlaps[1:].argmax()) + 1
    if not overlaps[number]:
        return None
    voxel_share = abs(np.linalg.det(mask.to_maps))  # the volume of its voxel, in the layer's
    dice = (
        2 * overlaps[number] * voxel_share / (len(mask.indices) * voxel_share + len(outlines.voxels_of(layer)[number]))
    )
    return number if dice >= _SAME_FINDING else None
