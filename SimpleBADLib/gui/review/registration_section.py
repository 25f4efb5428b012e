"""Checking a registration, undoing its corrections, and starting it again by hand."""

from collections.abc import Callable, Mapping

import qt

from ...core.sequences import by_preference_as_reference
from ..logic import Logic
from ..scene import corrections, template_outline
from ..scene.nodes import Node, Volume
from ..scene.result import Result
from ..widgets import controls

_PICTURE_WIDTH = 380


class RegistrationSection:
    def __init__(self, logic: Logic, chosen_scans: Callable[[], Mapping[str, Volume]]) -> None:
        self._logic, self._chosen_scans = logic, chosen_scans
        self._result: Result | None = None
        self._outline = controls.check_box(
            "Outline the template's brain", "outline", self._show_outline, "It should follow the patient's brain."
        )
        self._corrected = controls.check_box(
            "Correct movement between sequences",
            "corrected",
            self._set_corrected,
            "Puts each volume under a rigid transform. Its voxels never change.",
        )
        self._quality = controls.Note("quality")
        self._picture = controls.named(qt.QLabel(), "failurePicture")
        self._picture.hide()
        self._start = controls.node_selector("start", "vtkMRMLTransformNode", "Automatic")
        place = controls.button("Place by hand", "placeByHand", self._place_by_hand)
        self._advice = controls.Note("startAdvice")
        rows = [self._outline, self._corrected, self._quality.widget, self._picture]
        rows += [("Start from", controls.row(self._start, place)), self._advice.widget]
        self.widget = controls.section("Registration", "registration", *rows, collapsed=True)

    @property
    def start(self) -> Node | None:
        return self._start.currentNode()

    def forget_start(self) -> None:
        """A placement, like the picture of a failure, is of one study only."""
        self._start.setCurrentNode(None)
        template_outline.remove_start()
        self._advice.inform("")
        self._picture.hide()

    def show_failure(self, picture: str | None) -> None:
        if picture:
            self._picture.setPixmap(qt.QPixmap(picture).scaledToWidth(_PICTURE_WIDTH, qt.Qt.SmoothTransformation))
        self._picture.setVisible(bool(picture))
        self._advice.warn("If these are the right volumes, place the template by hand and compute again.")
        self.widget.collapsed = False

    def set_result(self, result: Result | None) -> None:
        self._result = result
        controls.hide_own_nodes(self._start, [corrections.ROLE])
        self._outline.setEnabled(bool(result and result.outline))
        self._outline.setChecked(bool(result and result.outline and result.outline.GetDisplayVisibility()))
        self._corrected.setEnabled(bool(result and result.corrections))
        self._corrected.setChecked(bool(result and result.corrected))
        lines = [
            f"{name}: covers {quality.coverage:.0%} of the brain" if quality.passed else f"{name}: {quality.problem}"
            for name, quality in (result.record.quality.items() if result else ())
        ]
        self._quality.inform("\n".join(lines))

    def cleanup(self) -> None:
        self._start.setMRMLScene(None)

    def _show_outline(self, shown: bool) -> None:
        if self._result:
            self._logic.showTemplateOutline(self._result, shown)

    def _set_corrected(self, corrected: bool) -> None:
        if self._result:
            self._result.set_corrected(corrected)

    def _place_by_hand(self) -> None:
        scans = self._chosen_scans()
        if not scans:
            self._advice.warn("Choose the volumes first.")
            return
        if self._result:  # the doubted result would hide the anatomy to aim at
            self._show_outline(False)
            self._logic.display(self._result, visible=False, outlined=False)
        self._start.setCurrentNode(self._logic.placeByHand(scans[by_preference_as_reference(scans)[0]]))
        self._advice.inform("Drag the handles until the blue outline roughly follows the brain, then compute again.")
