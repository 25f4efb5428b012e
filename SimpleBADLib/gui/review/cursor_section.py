"""Under the cursor: the patient's value against the normal range, for each sequence."""

import math

import numpy as np
import qt
import slicer

from ...core.finding_text import signed
from ..normal_ranges import Reading, readings_at
from ..scene import views
from ..scene.result import Result
from ..widgets import controls, tables

_UNKNOWN = Reading(math.nan, math.nan, math.nan)


class CursorSection:
    def __init__(self) -> None:
        self._result: Result | None = None
        self._table = tables.table("cursorValues", ["Sequence", "Patient", "Normal range", "Deviation"])
        self._table.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self._table.horizontalHeader().setSectionResizeMode(2, qt.QHeaderView.Stretch)
        for column, widest in ((0, "Sequence"), (1, "88888.8"), (3, "+88.8 SD ▲")):
            self._table.setColumnWidth(column, self._table.fontMetrics().boundingRect(f"{widest}MM").width())
        controls.set_tip(self._table, "The voxel's value, and the expected value ± 2 SD, in the scan's own units.")
        self.widget = controls.section("Under the cursor", "cursor", self._table)
        self._crosshair = views.crosshair()
        self._observer = self._crosshair.AddObserver(self._crosshair.CursorPositionModifiedEvent, self._moved)

    def cleanup(self) -> None:
        self._crosshair.RemoveObserver(self._observer)

    def set_result(self, result: Result | None) -> None:
        self.widget.setVisible(bool(result and result.node.GetNodeReference("ranges")))
        if result != self._result:
            self._result = result
            self.show_at(None)
            tables.fit_height(self._table, self._table.rowCount)

    def show_at(self, point: np.ndarray | None) -> None:
        if not self._result:
            return
        readings = {} if point is None else readings_at(self._result, point)
        rows = {name: readings.get(name, _UNKNOWN) for name in self._result.record.sequences}
        tables.fill(self._table, [[name, *_cells(reading)] for name, reading in rows.items()])

    def _moved(self, *_: object) -> None:
        if not (self._result and self._table.visible and slicer.mrmlScene.IsNodePresent(self._result.node)):
            return
        point, view = [0.0] * 3, self._crosshair.GetCursorPositionXYZ([0.0] * 3)
        logic = view and slicer.app.applicationLogic().GetSliceLogic(view)
        over_study = logic and self._result.fit(views.background(logic.GetSliceCompositeNode())).allowed
        self.show_at(np.array(point) if self._crosshair.GetCursorPositionRAS(point) and over_study else None)


def _cells(reading: Reading) -> list[str]:
    if math.isnan(reading.value):
        return ["", "", ""]
    if math.isnan(reading.deviation):
        return [f"{reading.value:.4g}", "not examined", ""]
    decimals = max(0, 1 - math.floor(math.log10(reading.spread)))
    value, low, high = (f"{number:.{decimals}f}" for number in (reading.value, *reading.limits))
    arrow = "" if not reading.is_outside else " ▲" if reading.deviation > 0 else " ▼"
    return [value, f"{low} to {high}", f"{signed(reading.deviation)} SD{arrow}"]
