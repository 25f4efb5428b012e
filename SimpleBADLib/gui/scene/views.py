"""Puts a result into the slice views, and takes it out wherever it does not belong."""

from collections.abc import Iterable

import slicer

from ...core.sequences import best_to_show
from . import nodes
from .nodes import Node, Volume
from .result import Result, results

COMPARISON_PREFIX = "SimpleBAD"
_SHADE_OPACITY = 0.25


def _composites() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def ordinary_composites() -> list[Node]:
    return [node for node in _composites() if not node.GetLayoutName().startswith(COMPARISON_PREFIX)]


def slice_logic(composite: Node) -> Node | None:
    """None for a view that has no widget."""
    return slicer.app.applicationLogic().GetSliceLogicByLayoutName(composite.GetLayoutName())


def _layer(composite: Node, layer: int) -> Volume | None:
    return composite.GetNthLayerVolume(layer)


def _set_layer(composite: Node, layer: int, volume: Volume | None) -> None:
    if _layer(composite, layer) is not volume:
        # Legends follow a layer only under this flag. A new view needs two events: one makes them, one shows them.
        composite.SetInteractionFlags(composite.ForegroundVolumeFlag)
        composite.SetNthLayerVolumeID(layer, nodes.id_of(volume))
        composite.Modified()
        composite.SetInteractionFlags(0)


def background(composite: Node) -> Volume | None:
    return _layer(composite, composite.LayerBackground)


def backgrounds() -> list[Volume | None]:
    """What the ordinary views on the screen show."""
    logics = filter(None, map(slice_logic, ordinary_composites()))
    shown = [logic for logic in logics if logic.GetSliceNode().IsMappedInLayout()]
    return list(dict.fromkeys(background(logic.GetSliceCompositeNode()) for logic in shown))


def show_scan(scan: Volume, fit: bool = False) -> None:
    for composite in ordinary_composites():
        composite.SetBackgroundVolumeID(scan.GetID())
        if fit and (logic := slice_logic(composite)):
            logic.FitSliceToBackground()
    hide_misplaced()


def preferred_scan(scans: dict[str, Volume]) -> Volume:
    return scans[best_to_show(scans)]


def show(result: Result) -> None:
    """Fills the views with a result, at its strongest deviation."""
    result.set_display(visible=True)
    show_scan(preferred_scan(result.scans), fit=True)
    paint(result)
    if result.segmentation:
        result.segmentation.SetDisplayVisibility(True)
        hide_misplaced()
    jump_to(result.strongest_point())


def jump_to(point: Iterable[float]) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByOffsetting(*point)


def crosshair() -> Node:
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")


def paint(result: Result, only_empty: bool = False) -> None:
    """Draws a result as its display choices say, in the ordinary views whose scan it fits."""
    for composite in ordinary_composites():
        if not (only_empty and composite.GetForegroundVolumeID()) and result.fit(background(composite)).allowed:
            paint_view(composite, result, result.method)


def paint_view(composite: Node, result: Result, method: str) -> None:
    if result.visible:
        composite.SetCompositing(composite.Alpha)
        _set_layer(composite, composite.LayerForeground, result.maps[method])
        composite.SetForegroundOpacity(result.opacity)
    elif nodes.role_of(_layer(composite, composite.LayerForeground)):
        _set_layer(composite, composite.LayerForeground, None)
    if result.visible and result.shaded and (examined := result.examined_by(method)):
        composite.SetLabelVolumeID(examined.GetID())
        composite.SetLabelOpacity(_SHADE_OPACITY)
    elif nodes.role_of(_layer(composite, composite.LayerLabel)):
        composite.SetLabelVolumeID(None)
        composite.SetLabelOpacity(1.0)


def hide_misplaced() -> None:
    """Removes every map, shade and outline from each view that shows another study, or a scan that has moved."""
    current = results()
    owners = {layer: result for result in current for layer in result.layers}
    for composite in _composites():
        for index in (composite.LayerForeground, composite.LayerLabel):
            layer = _layer(composite, index)
            if nodes.role_of(layer) and not (
                layer in owners and owners[layer].fit(background(composite), layer).allowed
            ):
                _set_layer(composite, index, None)
                if index == composite.LayerLabel:
                    composite.SetLabelOpacity(1.0)
    for result in current:
        for outline in (result.outline, result.lesion, result.segmentation):
            if outline and outline.GetDisplayVisibility():
                _confine_outline(result, outline.GetDisplayNode())


def _confine_outline(result: Result, display: Node) -> None:
    names = [node.GetLayoutName() for node in _composites() if result.fit(background(node)).allowed]
    views = [view.GetID() for view in slicer.util.getNodesByClass("vtkMRMLSliceNode") if view.GetLayoutName() in names]
    if not views:
        display.SetVisibility(False)  # an empty list would mean every view
    elif views != list(display.GetViewNodeIDs()):
        display.SetViewNodeIDs(views)


def is_shown(result: Result) -> bool:
    return any(background(composite) in result.scans.values() for composite in ordinary_composites())
