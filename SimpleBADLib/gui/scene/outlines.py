"""Shows the listed findings as numbered outlines, coloured by their verdicts.

All findings and candidates are in one label volume. Its colour table alone decides which are seen, so that a verdict or
the sensitivity slider changes no voxel.
"""

from contextlib import suppress
from functools import lru_cache

import numpy as np
import slicer

from ...core.errors import InputError
from ...core.review import ACCEPTED, REJECTED, UNREVIEWED
from . import nodes, numbers, segments
from .nodes import Node, Volume
from .result import Result

COLOURS = {UNREVIEWED: (0.0, 0.8, 1.0), ACCEPTED: (0.15, 0.9, 0.15), REJECTED: (0.8, 0.25, 0.25)}
CHOSEN_COLOUR = (1.0, 0.2, 1.0)

_MOST_VOXELS = 1500  # of a finding, to place its number by


def voxels_of(layer: Volume) -> dict[int, np.ndarray]:
    """The (i, j, k) of each number's voxels."""
    return _voxels_of(layer.GetID(), layer.GetImageData().GetMTime())


@lru_cache(maxsize=4)
def _voxels_of(layer_id: str, modified: int) -> dict[int, np.ndarray]:
    labels = slicer.util.arrayFromVolume(slicer.mrmlScene.GetNodeByID(layer_id))
    flat = np.flatnonzero(labels.ravel() != 0)
    flat = flat[np.argsort(labels.ravel()[flat], kind="stable")]
    found, starts = np.unique(labels.ravel()[flat], return_index=True)
    indices = np.stack(np.unravel_index(flat, labels.shape)[::-1], 1)
    return dict(zip(found.tolist(), np.split(indices, starts[1:]), strict=False))


def restyle(result: Result) -> None:
    if not (layer := result.outlines):
        return
    review, voxels = result.review, voxels_of(layer)
    colours = {finding.number: COLOURS[review.verdict(finding.number)] for finding in review.listed(result.record)}
    if result.chosen in colours:
        colours[result.chosen] = CHOSEN_COLOUR
    # A segment stands in for the outline of an accepted finding, and is all that an added one has.
    as_segments = {number for number in colours if number in review.accepted or number not in voxels}
    drawn = _restyle_segments(result, {number: colours[number] for number in as_segments})
    table = _colour_table(result, layer, max(voxels, default=0) + 1)
    with slicer.util.NodeModify(table):
        for number in voxels:
            colour = (*colours[number], 1.0) if number in colours and number not in drawn else (0.0, 0.0, 0.0, 0.0)
            if (
                max(abs(a - b) for a, b in zip(table.GetLookupTable().GetTableValue(number), colour, strict=True))
                > 0.01
            ):
                table.SetColor(number, str(number), *colour)
                table.Modified()
    shown = {number: indices for number, indices in (voxels | drawn).items() if number in colours}
    numbers.set_for(layer, {number: each[:: len(each) // _MOST_VOXELS + 1] for number, each in shown.items()}, colours)


def _restyle_segments(result: Result, colours: dict[int, numbers.Colour]) -> dict[int, np.ndarray]:
    """Shows those of the findings in `colours`, and returns their voxels."""
    if not (segmentation := result.segmentation):
        return {}
    shown, display = {}, segmentation.GetDisplayNode()
    with slicer.util.NodeModify(display), suppress(InputError):  # a warp, which the export reports
        for key, mask in segments.masks_of(segmentation, result.outlines).items():
            if (number := segments.number_of(key)) is not None:
                display.SetSegmentVisibility(key, number in colours)
                if number in colours:
                    segmentation.GetSegmentation().GetSegment(key).SetColor(colours[number])
                    shown[number] = mask.indices if mask else np.empty((0, 3))
    return shown


def _colour_table(result: Result, layer: Volume, size: int) -> Node:
    """Made at first sight, which serves the scenes of version 0.1 too."""
    if not (table := result.node.GetNodeReference("verdictColours")):
        table = nodes.colour_table("SimpleBAD findings", [(0.0, 0.0, 0.0, 0.0)] * max(size, 2))
        result.refer("verdictColours", table)
        nodes.put_beside(layer, table)
        layer.CreateDefaultDisplayNodes()
        layer.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())
        layer.GetDisplayNode().SetSliceIntersectionThickness(1)  # it is drawn inside the lesion
    return table
