"""Linked views: the sequences above the maps, or the prior exam, the current one and their subtraction."""

from xml.etree import ElementTree

import slicer

from . import prior_views, views
from .nodes import Node, Volume, id_of
from .result import Result

_LAYOUT = 7301  # any number that neither Slicer nor another extension uses
_VIEW_GROUP = 7301
_MAX_COLUMNS = 5
_PREVIOUS_LAYOUT = "SimpleBAD.PreviousLayout"
_OF_PRIOR = "SimpleBAD.ComparesWithPrior"
_PRIOR_VIEWS = {f"{views.COMPARISON_PREFIX}{label}": label for label in ("Prior", "Current", "Subtraction")}
_, _CURRENT_VIEW, _ = _PRIOR_VIEWS


def _layout_node() -> Node | None:
    """None without a main window."""
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def _singleton(name: str, kind: str) -> Node:
    return slicer.mrmlScene.GetSingletonNode(name, f"vtkMRML{kind}Node")


def _scan_view(index: int) -> str:
    return f"{views.COMPARISON_PREFIX}Scan{index}"


def _map_view(index: int) -> str:
    return f"{views.COMPARISON_PREFIX}Map{index}"


def is_open() -> bool:
    layout = _layout_node()
    return layout is not None and layout.GetViewArrangement() == _LAYOUT


def is_of_prior() -> bool:
    return is_open() and _selection().GetAttribute(_OF_PRIOR) == "True"


def open_for(result: Result, under_maps: Volume) -> None:
    scans = {_scan_view(index): sequence for index, sequence in enumerate(result.scans)}
    maps = {_map_view(index): method.upper() for index, method in enumerate(result.maps)}
    _arrange([list(scans), list(maps)], of_prior=False)
    for name, sequence in scans.items():
        _singleton(name, "SliceComposite").SetBackgroundVolumeID(result.scans[sequence].GetID())
    paint(result, under_maps)
    _link(maps | scans)


def open_with_prior(result: Result) -> None:
    _arrange([list(_PRIOR_VIEWS)], of_prior=True)
    paint(result, prior_views.in_focus(result))
    _link(_PRIOR_VIEWS)


def _arrange(rows: list[list[str]], of_prior: bool) -> None:
    layout, description = _layout_node(), _describe(rows)
    assert layout is not None
    if not layout.AddLayoutDescription(_LAYOUT, description):
        layout.SetLayoutDescription(_LAYOUT, description)
    layout.RemoveAllMaximizedViewNodes()  # a maximised view would stay on the screen
    # The selection node's attributes are saved with the scene. The layout node's are not read back.
    _selection().SetAttribute(_OF_PRIOR, str(of_prior))
    if not is_open():
        _selection().SetAttribute(_PREVIOUS_LAYOUT, str(layout.GetViewArrangement()))
        layout.SetViewArrangement(_LAYOUT)


def _link(labels: dict[str, str]) -> None:
    """They start at the Red view's slice."""
    red = _singleton("Red", "Slice")
    for name, label in labels.items():
        view, composite = _singleton(name, "Slice"), _singleton(name, "SliceComposite")
        view.SetLayoutLabel(label)
        view.SetViewGroup(_VIEW_GROUP)
        composite.SetLinkedControl(True)
        composite.SetHotLinkedControl(True)
        composite.SetDoPropagateVolumeSelection(False)
        view.GetSliceToRAS().DeepCopy(red.GetSliceToRAS())
        view.UpdateMatrices()
    slicer.app.processEvents()  # the views get their sizes
    _fit_alike(list(labels), red)


def _fit_alike(names: list[str], red: Node) -> None:
    first = min((_singleton(name, "Slice") for name in names), key=lambda view: view.GetDimensions()[0])
    slicer.app.applicationLogic().GetSliceLogic(first).FitSliceToBackground()
    first.SetSliceOffset(red.GetSliceOffset())
    millimetres_per_pixel = first.GetFieldOfView()[0] / first.GetDimensions()[0]
    for view in (_singleton(name, "Slice") for name in names):
        width, height, _ = view.GetDimensions()
        view.GetSliceToRAS().DeepCopy(first.GetSliceToRAS())
        view.SetXYZOrigin(*first.GetXYZOrigin())
        view.SetFieldOfView(width * millimetres_per_pixel, height * millimetres_per_pixel, first.GetFieldOfView()[2])
        view.UpdateMatrices()


def follow_prior(result: Result) -> None:
    """The sequence of the ordinary views, which follow the chosen finding, is that of the linked ones too."""
    if is_of_prior() and scan_under_maps() is not prior_views.in_focus(result):
        _paint_with_prior(result)


def _paint_with_prior(result: Result) -> None:
    """The prior has the outlines too, which mark the same places. The subtraction is left bare."""
    prior_views.match_windows(result)
    sequence = prior_views.sequence_shown(result)
    shown = result.priors[sequence], prior_views.in_focus(result), result.subtractions.get(sequence)
    for name, volume in zip(_PRIOR_VIEWS, shown, strict=True):
        composite, method = _singleton(name, "SliceComposite"), result.method if result.visible else None
        composite.SetBackgroundVolumeID(id_of(volume))
        outlined = result.outlined and volume is not shown[-1]
        views.paint_view(composite, result, method if name == _CURRENT_VIEW else None, outlined)
    _singleton(_CURRENT_VIEW, "Slice").SetLayoutLabel("Prior" if prior_views.is_flipped(result) else "Current")
    views.hide_misplaced()


def paint(result: Result, under_maps: Volume) -> None:
    if is_of_prior():
        if result.has_prior_images:
            _paint_with_prior(result)
        return
    for index, method in enumerate(result.maps):
        if composite := _singleton(_map_view(index), "SliceComposite"):
            composite.SetBackgroundVolumeID(under_maps.GetID())
            views.paint_view(composite, result, method if result.visible else None, outlined=False)
    for index in range(len(result.scans)):
        if composite := _singleton(_scan_view(index), "SliceComposite"):
            views.paint_view(composite, result, None, result.outlined)
    views.hide_misplaced()


def scan_under_maps() -> Volume | None:
    composite = _singleton(_CURRENT_VIEW if is_of_prior() else _map_view(0), "SliceComposite")
    return composite and views.background(composite)


def close() -> None:
    layout = _layout_node()
    if layout is not None and is_open():
        layout.RemoveAllMaximizedViewNodes()
        layout.SetViewArrangement(int(_selection().GetAttribute(_PREVIOUS_LAYOUT) or layout.SlicerLayoutFourUpView))


def close_if_empty() -> None:
    """A scene saved in this layout does not hold the layout's description."""
    layout = _layout_node()
    if layout is not None and is_open() and not (layout.IsLayoutDescription(_LAYOUT) and scan_under_maps()):
        close()


def _selection() -> Node:
    return slicer.app.applicationLogic().GetSelectionNode()


def _describe(groups: list[list[str]]) -> str:
    root = ElementTree.Element("layout", type="vertical")
    for names in groups:
        for first in range(0, len(names), _MAX_COLUMNS):
            row = ElementTree.SubElement(ElementTree.SubElement(root, "item"), "layout", type="horizontal")
            for name in names[first : first + _MAX_COLUMNS]:
                attributes = {"class": "vtkMRMLSliceNode", "singletontag": name}
                view = ElementTree.SubElement(ElementTree.SubElement(row, "item"), "view", attributes)
                ElementTree.SubElement(view, "property", name="orientation", action="default").text = "Axial"
    return ElementTree.tostring(root, encoding="unicode")
