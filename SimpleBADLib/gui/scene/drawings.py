"""The outlines that are the reader's: findings that were edited or added, as segments of one segmentation."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from ...core.errors import InputError
from ...core.review import ACCEPTED, Review
from . import outlines, segments
from .nodes import Node, Volume
from .result import Result
from .segments import Mask

_SENT = "sentFindings"  # those that were given a segment
_DESCRIBED = "describedOutlines"  # the checksum of each outline when it was described
_UNNAMED = re.compile(r"\d+\. .*|Finding \d+|Segment_\d+")  # as SimpleBAD or the Segment Editor names a segment


@dataclass(frozen=True)
class Drawing:
    key: str  # of its segment
    name: str  # that the reader gave it, if any
    mask: Mask

    @property
    def is_new(self) -> bool:
        """Whether it is a segment of the reader's own that no finding stands for yet."""
        return segments.number_of(self.key) is None


def required_outlines(result: Result) -> Volume:
    if not result.outlines:
        raise InputError("The findings are not in the scene. Compute the maps again, with the method fused.")
    return result.outlines


def segmentation_of(result: Result) -> Node:
    if not (segmentation := result.segmentation):
        layer = required_outlines(result)
        segmentation = segments.create(result, "segmentation", f"{layer.GetName()}, accepted")
        segmentation.GetDisplayNode().SetVisibility2DFill(False)
        segmentation.GetDisplayNode().SetSliceIntersectionThickness(1)
        # On a grid of thick slices the editor would lose small findings.
        segmentation.SetReferenceImageGeometryParameterFromVolumeNode(layer)
        result.node.SetParameter(_SENT, "")
    return segmentation


def add_segment(result: Result, number: int, name: str = "", mask: Mask | None = None) -> None:
    """Without a `mask` it has the outline that was found."""
    segmentation, layer = segmentation_of(result), required_outlines(result)
    name, outline = name or f"Finding {number}", mask or Mask.of_indices(outlines.voxels_of(layer)[number])
    segments.add(segmentation, segments.key_of(number), name, outlines.COLOURS[ACCEPTED], layer, outline)
    result.node.SetParameter(_SENT, " ".join(map(str, sorted({*_sent(result), number}))))


def mark_described(result: Result, numbers: list[int]) -> None:
    if numbers:
        masks = segments.masks_of(result.segmentation, result.outlines)
        checksums = {number: mask.checksum for number in numbers if (mask := masks[segments.key_of(number)])}
        result.node.SetParameter(_DESCRIBED, json.dumps(_described(result) | checksums).encode().hex())


def drawings_of(result: Result, cached: bool = True) -> dict[int, Drawing]:
    """By finding. The reader's new segments have the numbers that follow."""
    if not (segmentation := result.segmentation):
        return {}
    layer, known = required_outlines(result), result.review.known(result.record)
    found, drawings = outlines.voxels_of(layer), {}
    for key, mask in segments.masks_of(segmentation, layer, cached).items():
        number = segments.number_of(key)
        if mask and not (number in found and mask.checksum == segments.checksum_of(found[number])):
            name = segmentation.GetSegmentation().GetSegment(key).GetName()
            drawings[number or key] = Drawing(key, "" if _UNNAMED.fullmatch(name) else name, mask)
    numbered = {number: drawing for number, drawing in drawings.items() if isinstance(number, int)}
    new = [drawing for drawing in drawings.values() if drawing.is_new]
    return numbered | dict(enumerate(new, max([0, *known, *numbered]) + 1))


def with_drawings(review: Review, drawings: Mapping[int, Drawing]) -> Review:
    """A segment that no finding stands for yet counts as an accepted finding of that name."""
    for number, drawing in drawings.items():
        if drawing.is_new:
            review.decide(number, ACCEPTED)
        review.set_text(review.names, number, drawing.name)
    return review


def undescribed(result: Result) -> dict[int, Drawing]:
    """Those that are new, or have changed since the worker measured them."""
    checksums, described = _described(result), {finding.number for finding in result.review.drawn}
    return {
        number: drawing
        for number, drawing in drawings_of(result).items()
        if drawing.is_new or number not in described or checksums.get(number) != drawing.mask.checksum
    }


def require_segments(result: Result) -> None:
    """Refuses a finding of the method's that is accepted although the reader has erased it."""
    if segmentation := result.segmentation:
        masks = segments.masks_of(segmentation, required_outlines(result))
        for number in sorted(_sent(result) & set(result.review.accepted) & set(outlines.voxels_of(result.outlines))):
            if not masks.get(segments.key_of(number)):
                raise InputError(f"Finding {number} is accepted, but its segment is gone or empty. Reject it.")


def _sent(result: Result) -> set[int]:
    return set(map(int, result.node.GetParameter(_SENT).split()))


def _described(result: Result) -> dict[int, int]:
    stored = json.loads(bytes.fromhex(result.node.GetParameter(_DESCRIBED)) or "{}")
    return {int(number): checksum for number, checksum in stored.items()}
