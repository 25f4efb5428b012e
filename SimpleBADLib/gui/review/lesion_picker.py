"""Adds a missed lesion by one click into a slice view."""

from collections.abc import Callable
from functools import partial

import numpy as np
import slicer
import vtk

from ..scene import geometry, numbers, views
from ..scene.nodes import Node, Volume
from ..widgets import controls

_AHEAD_OF_SLICER = 1.0  # the observers' priority


class LesionPicker:
    """`armed` is called when the button goes down. `picked` gets the world position, and the scan under it."""

    def __init__(self, text: str, armed: Callable[[], object], picked: Callable[[np.ndarray, Volume], object]) -> None:
        self._armed, self._picked = armed, picked
        self._observers: list[tuple[vtk.vtkObject, int]] = []
        tip = "Then click on the lesion, in a sequence that shows it well."
        self.button = controls.button(text, "addFinding", self.toggle, tip)
        self.button.setCheckable(True)

    def toggle(self) -> None:
        if self._observers:
            self.disarm()
            return
        for view in views.slice_nodes():
            if renderer := numbers.renderer_of(view):
                interactor = renderer.GetRenderWindow().GetInteractor()
                observer = interactor.AddObserver(
                    "LeftButtonPressEvent", partial(self._clicked, view), _AHEAD_OF_SLICER
                )
                self._observers.append((interactor, observer))
        self.button.setChecked(True)
        self._armed()

    def disarm(self) -> None:
        for interactor, observer in self._observers:
            interactor.RemoveObserver(observer)
        self._observers = []
        self.button.setChecked(False)

    def _clicked(self, view: Node, interactor: vtk.vtkRenderWindowInteractor, event: str) -> None:
        self.disarm()
        if self.button.visible:  # or the reader has gone on to another module
            to_world = slicer.util.arrayFromVTKMatrix(view.GetXYToRAS())
            point = geometry.transform_points(to_world, np.array([*interactor.GetEventPosition(), 0]))
            composite = slicer.app.applicationLogic().GetSliceLogic(view).GetSliceCompositeNode()
            self._picked(point, views.background(composite))
