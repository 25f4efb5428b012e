"""The slider that lists more or fewer of a result's candidates."""

from collections.abc import Callable

import numpy as np
import qt

from ...core.study_record import StudyRecord
from ..widgets import controls

_STEPS = 20  # to either side of the threshold that the findings were computed with
_HIGHEST = 3  # times that threshold


class SensitivitySlider:
    """`moved` gets the threshold, or None in the middle."""

    def __init__(self, moved: Callable[[float | None], object]) -> None:
        self._thresholds = np.ones(2 * _STEPS + 1)
        self._slider = controls.slider(
            "sensitivity", 2 * _STEPS, lambda step: moved(None if step == _STEPS else float(self._thresholds[step]))
        )
        self._slider.setTickPosition(qt.QSlider.TicksBelow)
        self._slider.setTickInterval(_STEPS)
        self._slider.setPageStep(_STEPS // 4)
        self._reset = controls.button("Reset", "resetSensitivity", lambda: moved(None))
        self.widget = controls.row(qt.QLabel("Sensitivity: fewer"), self._slider, qt.QLabel("more"), self._reset)

    def show(self, record: StudyRecord, threshold: float | None) -> None:
        usual = record.finding_threshold
        lowest = min([usual, *(candidate.strength for candidate in record.candidates)])
        stricter, laxer = np.geomspace(_HIGHEST * usual, usual, _STEPS + 1), np.geomspace(usual, lowest, _STEPS + 1)
        self._thresholds = np.concatenate([stricter, laxer[1:]])
        if threshold != self._thresholds[self._slider.value]:
            with controls.silent(self._slider):
                self._slider.setValue(int(np.abs(self._thresholds - threshold).argmin()) if threshold else _STEPS)
        self._reset.setEnabled(threshold is not None)
        controls.set_tip(
            self._slider, f"Lists findings from strength {threshold or usual:.1f}, and all that you accepted"
        )
