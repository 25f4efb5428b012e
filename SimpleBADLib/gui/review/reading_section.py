"""The controls for reading a result."""

import math

import qt

from ...core.finding_text import shifted
from ...core.method_kinds import METHOD_KINDS
from ...core.notices import NOTE, WARNING
from ..logic import Logic
from ..scene import comparison, exams, nodes, views
from ..scene.nodes import Volume
from ..scene.result import Result
from ..widgets import controls

_MAP_KEY, _OUTLINES_KEY = "O", "L"
_STEPS = 100
_LOWEST_SHARE = 0.25  # of the model's threshold


def _is_side_by_side() -> bool:
    return comparison.is_open() and not comparison.is_of_prior()


class ReadingSection:
    """`notes` go above the findings, and `widget` below them."""

    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self.result: Result | None = None
        self._warnings = controls.Note("resultWarnings")
        self._remarks = controls.Note("resultNotes")
        self._shifts = controls.Note("shifts")
        self._fit = controls.Note("fitNote")
        self._method = controls.combo_box(
            "method", lambda: self._display(method=self._method.currentData, visible=True)
        )
        self._scan = controls.combo_box("background", self._scan_picked)
        self._threshold = controls.slider("threshold", _STEPS, self._threshold_moved)
        self._threshold_value = controls.named(qt.QLabel(), "thresholdValue")
        self._threshold_value.setMinimumWidth(40)
        reset = controls.button("Reset", "resetThreshold", self._reset_threshold, "Back to the map's own threshold")
        self._lowered = controls.Note("thresholdNote")
        self._opacity = controls.slider("opacity", _STEPS, lambda value: self._display(opacity=value / _STEPS))
        self._visible = controls.check_box(f"Map ({_MAP_KEY})", "showMap", lambda shown: self._display(visible=shown))
        self._outlined = controls.check_box(
            f"Outlines ({_OUTLINES_KEY})", "showOutlines", lambda shown: self._display(outlined=shown)
        )
        self._shaded = controls.check_box(
            "Tint blue the brain that was not examined", "shade", lambda checked: self._display(shaded=checked)
        )
        self._compare = controls.button("Compare side by side", "compare", self._toggle_comparison)
        strongest = controls.button("Go to strongest deviation", "strongest", self._jump)

        bar = ("Sequence", controls.row(self._scan, self._outlined, self._visible))
        self.notes = controls.form(*(note.widget for note in (self._shifts, self._fit, self._warnings)), bar)
        self._shortcuts = [
            controls.shortcut(self._visible, _MAP_KEY, lambda: self._visible.click()),
            controls.shortcut(self._outlined, _OUTLINES_KEY, lambda: self._outlined.click()),
        ]
        threshold = controls.row(self._threshold, self._threshold_value, reset)
        rows = [("Map", self._method), ("Threshold", threshold), self._lowered.widget, ("Opacity", self._opacity)]
        rows += [self._shaded, controls.row(strongest, self._compare), self._remarks.widget]
        self.widget = controls.section("Map and layout", "reading", *rows)

    def set_result(self, result: Result | None) -> None:
        if result != self.result and (self.result or not result):  # a reopened scene keeps its comparison
            comparison.close()
        self.result = result
        self.widget.setVisible(result is not None)
        self.notes.setVisible(result is not None)
        if result:
            self._refresh(result)

    def _refresh(self, result: Result) -> None:
        record, comparing = result.record, comparison.is_open()
        self._shifts.warn("\n".join([shifted(record), *record.shifts]) if record.shifts else "")
        self._warnings.warn("\n".join(notice.message for notice in record.notices if notice.severity == WARNING))
        self._remarks.inform(
            "\n".join(
                notice.message for notice in record.notices if notice.severity == NOTE and notice.code != "head_moved"
            )
        )

        shown = [comparison.scan_under_maps()] if comparing else views.backgrounds()
        remarks = dict.fromkeys(result.fit(volume).remark for volume in shown)
        self._fit.warn("\n".join(filter(None, remarks)))
        labels = {volume.GetID(): label for volume, label in self._backgrounds(result).items()}
        of_prior = {prior: result.scans.get(name) for name, prior in result.priors.items()}
        controls.fill(self._scan, labels, nodes.id_of(of_prior.get(shown[0], shown[0])) if shown else None)
        controls.fill(self._method, {method: METHOD_KINDS[method].title for method in result.maps}, result.method)

        threshold, (lowest, highest) = result.threshold(result.method), self._threshold_range(result)
        with controls.silent(self._threshold), controls.silent(self._opacity):
            share = math.log(max(threshold, lowest) / lowest) / math.log(highest / lowest)
            self._threshold.setValue(round(_STEPS * share))
            self._opacity.setValue(round(_STEPS * result.opacity))
        self._threshold_value.setText(f"{threshold:.3g}" if threshold < 100 else f"{threshold:.0f}")
        lowered = threshold < 0.999 * record.scales[result.method].threshold
        self._lowered.inform(
            "Below its own threshold, normal tissue is coloured too." if lowered and result.visible else ""
        )
        self._visible.setChecked(result.visible)
        self._outlined.setChecked(result.outlined)
        self._outlined.setVisible(result.outlines is not None)
        self._shaded.setChecked(result.shaded)
        self._compare.setText("Back to my layout" if _is_side_by_side() else "Compare side by side")

    @staticmethod
    def _backgrounds(result: Result) -> dict[Volume, str]:
        labels = {scan: sequence for sequence, scan in result.scans.items()}
        others = [volume for volume in exams.loaded_exams().get(result.exam, []) if volume not in labels]
        return labels | {volume: volume.GetName() for volume in others if result.fit(volume).allowed}

    @staticmethod
    def _threshold_range(result: Result) -> tuple[float, float]:
        scale = result.record.scales[result.method]
        return scale.threshold * _LOWEST_SHARE, scale.maximum

    def _display(self, **choices: str | float | bool) -> None:
        if result := self.result:
            self._logic.display(result, None, **choices)
            self._refresh(result)

    def _chosen_scan(self, result: Result) -> Volume:
        volumes = {volume.GetID(): volume for volume in self._backgrounds(result)}
        return volumes.get(self._scan.currentData) or views.preferred_scan(result.scans)

    def _scan_picked(self) -> None:
        if self.result:
            views.show_scan(scan := self._chosen_scan(self.result))
            if comparison.is_open():
                comparison.paint(self.result, scan)
            self._display()

    def _threshold_moved(self, step: int) -> None:
        if result := self.result:
            lowest, highest = self._threshold_range(result)
            result.set_threshold(result.method, lowest * (highest / lowest) ** (step / _STEPS))
            if not result.visible:
                self._display(visible=True)
            self._refresh(result)

    def _reset_threshold(self) -> None:
        if result := self.result:
            result.set_threshold(result.method, result.record.scales[result.method].threshold)
            self._refresh(result)

    def _jump(self) -> None:
        if self.result:
            views.jump_to(self.result.strongest_point())

    def _toggle_comparison(self) -> None:
        if result := self.result:
            self._logic.compare(None if _is_side_by_side() else result)
            self._display()
