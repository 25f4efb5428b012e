"""The earlier exam to compare the study with."""

import qt

from ...core.progress import Event, Failure
from ..scene.exams import Exam
from ..scene.priors import Prior, priors_of
from ..widgets import controls

_NONE = "no prior"
_ANY_ORDER = "--any-order"


class PriorChoice:
    """It is hidden while there is nothing to offer."""

    def __init__(self) -> None:
        self._exam: Exam | None = None
        self._priors: dict[str, Prior] = {}
        self._box = controls.combo_box("prior", self._withdraw_overruling)
        controls.set_tip(self._box, "With an earlier exam of this patient, each finding tells how it has changed.")
        self._any_order = controls.named(qt.QCheckBox(f"It is the earlier exam ({_ANY_ORDER})"), "anyOrder")
        self._any_order.hide()
        self.widget = controls.form(("Compare with", self._box), self._any_order)

    @property
    def choices(self) -> dict[str, object]:
        """For `Logic.detect`."""
        return {"prior": self._priors.get(self._box.currentData), "any_order": self._any_order.checked}

    def refresh(self, exam: Exam | None) -> None:
        self._priors = priors_of(exam) if exam else {}
        chosen = self._box.currentData
        if exam != self._exam or chosen not in self._priors:
            self._exam, chosen = exam, _NONE
            self._withdraw_overruling()
        titles = {key: prior.title for key, prior in self._priors.items()}
        controls.fill(self._box, {_NONE: "No prior exam", **titles}, chosen)
        self.widget.setVisible(bool(self._priors))

    def follow(self, event: Event) -> None:
        """Offers the way out that a refusal names."""
        if isinstance(event, Failure) and _ANY_ORDER in event.message:
            self._any_order.show()

    def _withdraw_overruling(self) -> None:
        self._any_order.setChecked(False)
        self._any_order.hide()
