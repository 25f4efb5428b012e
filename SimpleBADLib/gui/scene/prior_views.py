"""Shows the prior exam in place of the current one, and gives both one window."""

import slicer

from ...core.sequences import best_to_show
from . import views
from .nodes import Volume
from .result import Result

_SUBTRACTION_RANGE = 0.35  # of the scan's window, to each side of no change


def sequence_shown(result: Result) -> str:
    """The compared sequence that the ordinary views have, or else the best one."""
    compared = {name: scan for name, scan in result.scans.items() if name in result.priors}
    shown = [views.background(composite) for composite in views.ordinary_composites()]
    found = (name for name, scan in compared.items() if scan in shown or result.priors[name] in shown)
    return next(found, None) or best_to_show(compared)


def is_flipped(result: Result) -> bool:
    return any(views.background(composite) in result.priors.values() for composite in views.ordinary_composites())


def in_focus(result: Result) -> Volume:
    """The current scan, or while the views are flipped its prior."""
    return (result.priors if is_flipped(result) else result.scans)[sequence_shown(result)]


def flip(result: Result) -> None:
    match_windows(result)
    views.show_scan((result.scans if is_flipped(result) else result.priors)[sequence_shown(result)])
    views.paint(result)


def match_windows(result: Result) -> None:
    """The prior has the current scan's units, so that only a change flickers."""
    for name, scan in result.scans.items():
        if name in result.priors and (display := scan.GetScalarVolumeDisplayNode()):
            _set_window(result.priors[name], display.GetWindow(), display.GetLevel())
            if subtraction := result.subtractions.get(name):
                _set_window(subtraction, 2 * _SUBTRACTION_RANGE * display.GetWindow(), 0)


def _set_window(volume: Volume, window: float, level: float) -> None:
    if not volume.GetDisplayNode():
        display = slicer.vtkMRMLScalarVolumeDisplayNode()  # a default one would first compute a histogram
        display.SetAutoWindowLevel(False)
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeGrey")
        volume.SetAndObserveDisplayNodeID(slicer.mrmlScene.AddNode(display).GetID())
    volume.GetScalarVolumeDisplayNode().SetWindowLevel(window, level)
