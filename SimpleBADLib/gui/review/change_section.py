"""What has changed since the prior exam, and the controls that show the two exams."""

from ...core.change import change_summary
from ..logic import Logic
from ..scene import comparison, prior_views
from ..scene.result import Result
from ..widgets import controls

_FLIP_KEY = "F"


class ChangeSection:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._result: Result | None = None
        self._summary = controls.Note("changeSummary")
        self._flip = controls.button("", "flip", self._flip_exams, "Both exams in turn, in the same views")
        self._beside = controls.button(
            "", "priorBeside", self._toggle_layout, "With their subtraction, in linked views"
        )
        self._buttons = controls.row(self._flip, self._beside)
        self._shortcut = controls.shortcut(self._buttons, _FLIP_KEY, self._flip_exams)
        self.widget = controls.form(self._summary.widget, self._buttons)

    def set_result(self, result: Result | None) -> None:
        self._result = result
        self.widget.setVisible(bool(result and result.record.prior))
        if not (result and (prior := result.record.prior)):
            return
        kept = [finding for finding in result.listed if finding.number not in result.review.rejected]
        self._summary.inform(change_summary(kept, prior.interval_days))
        self._buttons.setVisible(result.has_prior_images)
        if result.has_prior_images:
            prior_views.match_windows(result)
            comparison.follow_prior(result)
            self._flip.setText(f"Show {'current' if prior_views.is_flipped(result) else 'prior'} exam ({_FLIP_KEY})")
            self._beside.setText("Back to my layout" if comparison.is_of_prior() else "Prior, current and subtraction")

    def _flip_exams(self) -> None:
        if self._result:
            self._logic.flip(self._result)
            self.set_result(self._result)

    def _toggle_layout(self) -> None:
        if self._result:
            self._logic.compareWithPrior(None if comparison.is_of_prior() else self._result)
            self.set_result(self._result)
