"""Puts a result into the slice views, and takes it out wherever it does not belong."""

from collections.abc import Iterable

import numpy as np
import slicer

from ...core.sequences import best_to_show
from ...core.study_record import Finding
from . import nodes, numbers, outlines, tint, windows
from .nodes import Node, Volume
from .result import Result, results

COMPARISON_PREFIX = "SimpleBAD"

_FIELD_MM = (100, 240)  # the least keeps enough anatomy around a small finding to tell where it lies


def _composites() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def slice_nodes() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSliceNode")


def ordinary_composites() -> list[Node]:
    return [node for node in _composites() if not node.GetLayoutName().startswith(COMPARISON_PREFIX)]


def slice_logic(composite: Node) -> Node | None:
    """None for a view that has no widget."""
    return slicer.app.applicationLogic().GetSliceLogicByLayoutName(composite.GetLayoutName())


def _layer(composite: Node, layer: int) -> Volume | None:
    return composite.GetNthLayerVolume(layer)


def _set_layer(composite: Node, layer: int, volume: Volume | None) -> None:
    """None takes off only what is SimpleBAD's."""
    if (shown := _layer(composite, layer)) is volume or not (volume or nodes.role_of(shown)):
        return
    # Legends follow a layer only under this flag. A new view needs two events: one makes them, one shows them.
    composite.SetInteractionFlags(composite.ForegroundVolumeFlag)
    composite.SetNthLayerVolumeID(layer, nodes.id_of(volume))
    composite.Modified()
    composite.SetInteractionFlags(0)
    if layer == composite.LayerLabel:
        composite.SetLabelOpacity(1.0)
        if view := slicer.mrmlScene.GetSingletonNode(composite.GetLayoutName(), "vtkMRMLSliceNode"):
            view.SetUseLabelOutline(volume is not None)


def background(composite: Node) -> Volume | None:
    return _layer(composite, composite.LayerBackground)


def backgrounds() -> list[Volume | None]:
    """What the ordinary views on the screen show."""
    logics = filter(None, map(slice_logic, ordinary_composites()))
    shown = [logic for logic in logics if logic.GetSliceNode().IsMappedInLayout()]
    return list(dict.fromkeys(background(logic.GetSliceCompositeNode()) for logic in shown))


def show_scan(scan: Volume, fit: bool = False) -> None:
    """`fit` also turns the views to the scan's own planes, in which thick slices are sharp."""
    for composite in ordinary_composites():
        composite.SetBackgroundVolumeID(scan.GetID())
        if fit and (logic := slice_logic(composite)):
            view = logic.GetSliceNode()
            if view.GetOrientation() == view.GetReformatOrientationName():
                view.SetOrientationToDefault()
            view.RotateToVolumePlane(scan)
            logic.FitSliceToBackground()
    hide_misplaced()


def preferred_scan(scans: dict[str, Volume]) -> Volume:
    return scans[best_to_show(scans)]


def scan_on_screen(result: Result) -> Volume:
    return next((scan for scan in backgrounds() if scan in result.scans.values()), preferred_scan(result.scans))


def show(result: Result) -> None:
    """Fills the views with a result, at the finding that is chosen or next to review, or else where it peaks."""
    for scan in result.scans.values():
        windows.window_for_brain(result, scan)
    listed, review = result.listed, result.review
    start = next((finding for finding in listed if finding.number == result.chosen), None)
    start = start or min(listed, key=lambda one: one.number in (*review.accepted, *review.rejected), default=None)
    show_scan(_scan_for(result, start) if start else preferred_scan(result.scans), fit=True)
    if start:
        point_out(result, start, zoom=False)
    else:
        jump_to(result.strongest_point())
    paint(result)


def point_out(result: Result, finding: Finding, zoom: bool = True) -> np.ndarray:
    """Chooses a finding, and shows it on the sequence where it stands out. Returns its peak's world position."""
    point, scan = result.from_template(finding.peak_mni), _scan_for(result, finding)
    result.set_display(chosen=finding.number)
    if any(background(composite) is not scan for composite in ordinary_composites()):
        show_scan(scan, fit=not is_shown(result))
        paint(result, only_empty=True)
    outlines.restyle(result)
    jump_to(point, min(_FIELD_MM[0] + 2 * finding.diameter_mm, _FIELD_MM[1]) if zoom else None)
    crosshair().SetCrosshairRAS(point)
    return point


def _scan_for(result: Result, finding: Finding) -> Volume:
    scans = result.scans
    name = next((name for name in (finding.shown_on, *finding.deviations) if name in scans), None)
    return scans[name] if name else preferred_scan(scans)


def jump_to(point: Iterable[float], field_mm: float | None = None) -> None:
    """With `field_mm`, the views are centred on the point and show that much along their shorter side."""
    for view in slice_nodes():
        with slicer.util.NodeModify(view):
            if field_mm is None:
                view.JumpSliceByOffsetting(*point)
                continue
            width, height, _ = view.GetDimensions()
            per_pixel = field_mm / max(min(width, height), 1)
            view.SetXYZOrigin(0, 0, 0)
            view.SetFieldOfView(width * per_pixel, height * per_pixel, view.GetFieldOfView()[2])
            view.JumpSliceByCentering(*point)


def crosshair() -> Node:
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")


def paint(result: Result, only_empty: bool = False) -> None:
    """Draws a result as its display choices say, in the ordinary views whose scan it fits."""
    outlines.restyle(result)
    tint.update(result)
    fits = {scan: result.fit(scan).allowed for scan in set(map(background, ordinary_composites()))}
    for composite in ordinary_composites():
        if fits[background(composite)] and not (only_empty and _has_overlay(composite)):
            paint_view(composite, result, result.method if result.visible else None, result.outlined)
    if result.segmentation:
        result.segmentation.SetDisplayVisibility(result.outlined)
    hide_misplaced()


def _has_overlay(composite: Node) -> bool:
    """Version 0.1 tinted through the label layer, which the outlines now take."""
    label = _layer(composite, composite.LayerLabel)
    return nodes.role_of(label) != "examined" and bool(label or composite.GetForegroundVolumeID())


def paint_view(composite: Node, result: Result, method: str | None, outlined: bool) -> None:
    _set_layer(composite, composite.LayerForeground, result.maps[method] if method else None)
    _set_layer(composite, composite.LayerLabel, result.outlines if outlined else None)
    if method:
        composite.SetCompositing(composite.Alpha)
        composite.SetForegroundOpacity(result.opacity)


def hide_misplaced() -> None:
    """Removes every map, tint and outline from each view that shows another study, or a scan that has moved."""
    current = results()
    owners = {layer: result for result in current for layer in result.layers}
    fitting: dict[tuple[Result, Volume, Volume], bool] = {}

    def fits(result: Result, composite: Node, layer: Volume | None = None) -> bool:
        key = result, background(composite), layer or result.maps[result.method]
        if key not in fitting:
            fitting[key] = result.fit(*key[1:]).allowed
        return fitting[key]

    for composite in _composites():
        for index in (composite.LayerForeground, composite.LayerLabel):
            layer = _layer(composite, index)
            if nodes.role_of(layer) and not (layer in owners and fits(owners[layer], composite, layer)):
                _set_layer(composite, index, None)
    for result in current:
        for node in (result.outline, result.lesion, result.segmentation, result.tint):
            if node and node.GetDisplayVisibility():
                _confine(node.GetDisplayNode(), [one.GetLayoutName() for one in _composites() if fits(result, one)])
    numbers.update_all()


def _confine(display: Node, view_names: list[str]) -> None:
    views = [view.GetID() for view in slice_nodes() if view.GetLayoutName() in view_names]
    if not views:
        display.SetVisibility(False)  # an empty list would mean every view
    elif views != list(display.GetViewNodeIDs()):
        display.SetViewNodeIDs(views)


def is_shown(result: Result) -> bool:
    return any(background(composite) in result.scans.values() for composite in ordinary_composites())
