"""The study to read, and its volume for each of the model's sequences."""

from collections.abc import Callable, Sequence

import qt

from ..scene import exams, nodes, result, views
from ..scene.exams import Exam
from ..scene.nodes import Volume
from ..widgets import controls


class ScanChoice:
    def __init__(self, exam_picked: Callable[[], object]) -> None:
        self.exam: Exam | None = None
        self._exam_picked = exam_picked
        self._exams: dict[Exam, list[Volume]] = {}
        self._selectors: dict[str, qt.QWidget] = {}
        self._matched: object = None
        self._suggested: dict[str, Volume] = {}  # what the selectors were set to, unless the user chose it before
        self._volume_ids: set[str] = set()
        self.study_box = controls.combo_box("study", self._picked)
        self.note = controls.Note("matchNote")
        self.widget = qt.QWidget()
        self._form = qt.QFormLayout(self.widget)
        self._form.setFieldGrowthPolicy(qt.QFormLayout.AllNonFixedFieldsGrow)
        self._form.setContentsMargins(0, 0, 0, 0)

    @property
    def chosen(self) -> dict[str, Volume]:
        return {name: box.currentNode() for name, box in self._selectors.items() if box.currentNode()}

    @property
    def volumes(self) -> list[Volume]:
        """All of the study's."""
        return self._exams.get(self.exam, []) if self.exam else []

    @property
    def contrast_unstated(self) -> list[Volume]:
        """The T1 images of which nothing says whether they are after contrast, unless the user chose among them."""
        chosen = self.chosen
        if any(chosen.get(name) is not self._suggested.get(name) for name in ("T1", "T1ce")):
            return []
        ranked = sorted(zip(self.volumes, exams.verdicts(self.volumes), strict=True), key=lambda pair: pair[1].rank)
        unstated = [volume for volume, verdict in ranked if verdict.contrast_unstated]
        return unstated if chosen.keys() & {"T1", "T1ce"} and "T1" in self._selectors else []

    def set_sequences(self, sequences: Sequence[str]) -> None:
        if list(sequences) != list(self._selectors):
            self.cleanup()
            for name in sequences:
                self._selectors[name] = controls.node_selector(f"scan{name}", nodes.VOLUME_CLASS, "Not available")
                self._form.addRow(name, self._selectors[name])

    def cleanup(self) -> None:
        for selector in self._selectors.values():
            selector.setMRMLScene(None)
            for part in (self._form.labelForField(selector), selector):
                self._form.removeWidget(part)
                part.hide()
                part.objectName = ""
                part.deleteLater()
        self._selectors, self._matched = {}, None

    def refresh(self, choose: Exam | None = None) -> None:
        """Turns to a newly loaded study. The user's own picks stay until the study's volumes change."""
        known, self._exams = self._exams, exams.loaded_exams()
        new = [exam for exam in self._exams if exam not in known]
        if choose is not None:
            self.exam = choose
        elif new:
            reopened = [exam for exam in new if (found := result.result_for(exam)) and views.is_shown(found)]
            self.exam = reopened[0] if reopened else exams.exam_to_read(list(self._exams))
        elif self.exam not in self._exams:
            self.exam = exams.exam_to_read(list(self._exams)) if self._exams else None
        titles = {exam.key: exam.title for exam in self._exams}
        controls.fill(self.study_box, titles, self.exam.key if self.exam else None)

        ids = {volume.GetID() for volumes in self._exams.values() for volume in volumes}
        # A selector whose volume is removed falls on a neighbour, which may be anybody's.
        removed, self._volume_ids = self._volume_ids - ids, ids
        state = (
            self.exam,
            result.result_for(self.exam),
            [(volume.GetID(), volume.GetName()) for volume in self.volumes],
        )
        for selector in self._selectors.values():
            controls.hide_own_nodes(selector, ["map", "prior", "subtraction"])
        if removed or state != self._matched:
            self._matched = state
            self._match()

    def _picked(self) -> None:
        self.refresh(list(self._exams)[self.study_box.currentIndex])
        self._exam_picked()

    def _match(self) -> None:
        found = exams.candidates(self.volumes, self._selectors)
        earlier = result.result_for(self.exam)
        used = earlier.scans if earlier else {}
        repeated = [name for name, volumes in found.items() if len(volumes) > 1 and name not in used]
        # Within a DICOM study the better of two is chosen. In a folder the other may be another patient.
        certain = not repeated or bool(self.exam and self.exam.item)
        for name, selector in self._selectors.items():
            unused = [volume for volume in found[name] if volume not in used.values()]
            selector.setCurrentNode(used.get(name) or (unused[-1] if unused and certain else None))
        self._suggested = self.chosen if not earlier or earlier.contrast_was_judged else {}
        if repeated:
            losers = [one for one in exams.verdicts(self.volumes) if one.sequence in repeated and not one.used]
            why = "".join(dict.fromkeys(f"{one.remark}. " for one in losers))
            advice = f"{why}Check the choice." if certain else "Choose the volumes of one patient."
            self.note.warn(f"Several volumes look like {', '.join(repeated)}. {advice}")
        elif not self._exams:
            self.note.inform("Load a patient's MRI from DICOM or from files.")
        else:
            self.note.inform(
                "" if self.chosen or not found else "No sequence was recognised. Choose the volumes above."
            )
