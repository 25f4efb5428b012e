"""One study's maps in the scene. All state is in nodes, so it is saved with the scene."""

import copy
import json
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import slicer

from ...core.documents import from_plain
from ...core.errors import InputError
from ...core.review import ACCEPTED, REJECTED, Review
from ...core.study_record import Finding, StudyRecord
from . import corrections, exams, geometry, nodes
from .nodes import Node, Volume
from .placements import Placements

ROLE = "result"
FOLDER_ATTRIBUTE = "SimpleBAD.Folder"
_TOLERANCE_MM = 0.5
_BLOCK_MM = 8


@dataclass(frozen=True)
class Fit:
    """Whether the maps may be drawn over a volume, and what the reader has to know."""

    allowed: bool
    remark: str = ""


@dataclass(frozen=True)
class Result:
    """A view of the scripted-module node that refers to a study's scans and to everything made from them."""

    node: Node

    @cached_property
    def record(self) -> StudyRecord:
        return self.document("record", StudyRecord)

    def document[T](self, name: str, kind: type[T]) -> T:
        return _decoded(self.node.GetParameter(name), kind)  # type: ignore[arg-type]

    def keep_document(self, name: str, document: Any) -> None:
        """As hex, the text passes through a scene file whatever characters it holds."""
        self.node.SetParameter(name, json.dumps(asdict(document)).encode().hex())

    @property
    def review(self) -> Review:
        """A copy. `Findings` changes the one in the scene."""
        if self.node.GetParameter("review"):
            return copy.deepcopy(self.document("review", Review))
        # Version 0.1 kept the verdicts alone.
        accepted, rejected = (list(map(int, self.node.GetParameter(name).split())) for name in (ACCEPTED, REJECTED))
        return Review(accepted, rejected)

    @property
    def listed(self) -> list[Finding]:
        return self.review.listed(self.record)

    @property
    def chosen(self) -> int | None:
        """The number of the finding that the reader is at."""
        return int(self.node.GetParameter("chosen") or 0) or None

    @property
    def scans(self) -> dict[str, Volume]:
        return self._references("scan", self.record.sequences)

    @property
    def maps(self) -> dict[str, Volume]:
        return self._references("map", self.record.scales)

    @property
    def priors(self) -> dict[str, Volume]:
        """The prior exam by sequence, aligned with this one."""
        return self._references("prior", self.record.sequences)

    @property
    def subtractions(self) -> dict[str, Volume]:
        return self._references("subtraction", self.record.sequences)

    @property
    def has_prior_images(self) -> bool:
        return bool(self.priors.keys() & self.scans.keys())

    @property
    def corrections(self) -> dict[str, Node]:
        return self._references("correction", self.record.sequences)

    @property
    def examined(self) -> Volume | None:
        """What any map examined."""
        return self.node.GetNodeReference("examined")

    def examined_by(self, method: str) -> Volume | None:
        return self.node.GetNodeReference(nodes.as_key("examined", method)) or self.examined

    @property
    def layers(self) -> list[Volume]:
        """All that may be drawn over a scan."""
        examined = [self.examined, *map(self.examined_by, self.record.scales)]
        labels = map(self.node.GetNodeReference, ("findings", "outlines", "enhancing", "resolved"))
        return list(filter(None, dict.fromkeys([*self.maps.values(), *examined, *labels])))

    @property
    def outlines(self) -> Volume | None:
        """The findings and the candidates under their numbers."""
        return self.node.GetNodeReference("outlines") or self.node.GetNodeReference("findings")

    @property
    def tint(self) -> Node | None:
        """It refers to the result, not the reverse: a saved reference to an unsaved node could fall on the user's."""
        tints = nodes.with_role("vtkMRMLSegmentationNode", "tint")
        return next((tint for tint in tints if tint.GetNodeReference(ROLE) is self.node), None)

    @property
    def outline(self) -> Node | None:
        """The template's brain."""
        return self.node.GetNodeReference("outline")

    @property
    def lesion(self) -> Node | None:
        """The segmentation that an evaluation took as the truth."""
        return self.node.GetNodeReference("lesion")

    @property
    def segmentation(self) -> Node | None:
        """The accepted findings, for the reader to edit."""
        return self.node.GetNodeReference("segmentation")

    @property
    def exam(self) -> exams.Exam:
        return exams.exam_of(self.scans.get(self.record.reference) or next(iter(self.scans.values())))

    @property
    def method(self) -> str:
        chosen = self.node.GetParameter("method")
        return chosen if chosen in self.maps else next(iter(self.maps))

    @property
    def contrast_was_judged(self) -> bool:
        """Whether the images, and not the user, told T1 from T1ce."""
        return self.node.GetParameter("contrastJudged") == "True"

    @property
    def opacity(self) -> float:
        return float(self.node.GetParameter("opacity"))

    @property
    def visible(self) -> bool:
        return self.node.GetParameter("visible") == "True"

    @property
    def outlined(self) -> bool:
        return self.node.GetParameter("outlined") != "False"

    @property
    def shaded(self) -> bool:
        """Whether what was not examined is marked."""
        return self.node.GetParameter("shaded") == "True"

    def set_display(self, **choices: str | float | bool) -> None:
        """Sets `method`, `opacity`, `visible` (the map), `outlined` or `shaded`. `views.paint` shows the change."""
        for name, value in choices.items():
            self.node.SetParameter(name, str(value))

    def threshold(self, method: str) -> float:
        return self.maps[method].GetScalarVolumeDisplayNode().GetLowerThreshold()

    def set_threshold(self, method: str, value: float) -> None:
        """Hides lower scores. The colours stay those of the model's scale."""
        self.maps[method].GetScalarVolumeDisplayNode().SetLowerThreshold(value)

    def restore_scales(self) -> None:
        """A drag meant for the scan's contrast changes the map's instead, if it starts on a coloured voxel."""
        for method, volume in self.maps.items():
            display, scale = volume.GetScalarVolumeDisplayNode(), self.record.scales[method]
            window = (display.GetWindowLevelMin(), display.GetWindowLevelMax())
            if not np.allclose(window, (scale.threshold, scale.maximum), rtol=1e-3):
                display.SetWindowLevelMinMax(scale.threshold, scale.maximum)

    @property
    def corrected(self) -> bool:
        return any(map(corrections.is_corrected, self.scans.values()))

    def set_corrected(self, corrected: bool) -> None:
        for sequence, correction in self.corrections.items():
            if not corrected:
                corrections.undo(correction)
            elif sequence in self.scans:
                corrections.apply(self.scans[sequence], correction)

    @property
    def placements(self) -> Placements:
        return Placements(self.node)

    def maps_to_reference(self) -> np.ndarray:
        """From the maps' indices to the RAS of the reference's own file, whatever transform that is under."""
        if not (scan := self.scans.get(self.record.reference)):
            raise InputError(
                f"The {self.record.reference} of this result is no longer in the scene. Compute the maps again."
            )
        return geometry.ijk_to_local(scan) @ self.placements.maps_to_scan(self.record.reference, scan)

    def from_template(self, point: list[float]) -> np.ndarray:
        """The world position of a point in the template's RAS."""
        index = geometry.transform_points(self.placements.template_to_maps, np.array(point))
        return geometry.world_positions(self.maps[self.method], index)

    def fit(self, volume: Volume | None, layer: Volume | None = None) -> Fit:
        """How `layer`, by default the chosen map, lies on `volume`."""
        if volume is not None and volume in self.priors.values():
            return Fit(True, "The views show the PRIOR exam, under the outlines of this one.")
        if volume is not None and volume in self.subtractions.values():
            return Fit(True)
        if volume is None or not nodes.is_scan(volume) or not volume.GetImageData():
            return Fit(False, "The views show no scan of this study, so the result is hidden.")
        sequence = next((name for name, scan in self.scans.items() if scan is volume), None)
        if sequence is None:
            exam = self.exam
            if exams.exam_of(volume) == exam and exams.is_one_study(exam, exams.loaded_exams()[exam]):
                return Fit(True, f"{volume.GetName()} was not registered. If the patient moved, the map is off.")
            return Fit(False, f"{volume.GetName()} is not known to be of this study, so the result is hidden.")
        layer = layer or self.maps[self.method]
        offset = self.placements.offset(sequence, volume, layer, corrected=True)
        if offset <= _TOLERANCE_MM:
            return Fit(True)
        if self.placements.offset(sequence, volume, layer, corrected=False) <= _TOLERANCE_MM:
            return Fit(True, f"Without its correction, {sequence} lies up to {offset:.1f} mm off the map.")
        return Fit(False, f"{sequence} or its map has been moved, so the result is hidden. Compute the maps again.")

    def strongest_point(self) -> np.ndarray:
        """A world position: of the strongest finding or candidate, or else where the map shown deviates most."""
        if self.method == self.record.finding_method and (
            found := [*(self.record.findings or []), *self.record.candidates]
        ):
            return self.from_template(max(found, key=lambda finding: finding.strength).peak_mni)
        volume, scale = self.maps[self.method], self.record.scales[self.method]
        scores, step = slicer.util.arrayFromVolume(volume), round(_BLOCK_MM / self.record.spacing)
        # The logarithm lets a whole lesion outweigh one extreme voxel.
        sums = np.log(np.maximum(scores / scale.threshold, 1))
        for axis in range(3):
            sums = np.add.reduceat(sums, range(0, sums.shape[axis], step), axis)
        block = np.array(np.unravel_index(sums.argmax(), sums.shape))
        index = (block + 0.5) * step - 0.5 if sums.any() else np.array(np.unravel_index(scores.argmax(), scores.shape))
        return geometry.world_positions(volume, index[::-1])

    def refer(self, kind: str, node: Node, name: str = "") -> None:
        self.node.SetNodeReferenceID(nodes.as_key(kind, name) if name else kind, node.GetID())

    def remove(self) -> None:
        """Takes the corrections off, and removes all but the user's own nodes and the segmentation."""
        self.set_corrected(False)
        if self.segmentation:
            nodes.release(self.segmentation)
            self.segmentation.SetDisplayVisibility(False)
        tree = nodes.hierarchy()
        own = [*self.layers, *self.corrections.values(), self.outline, self.lesion, self.tint]
        own += [*self.priors.values(), *self.subtractions.values()]
        own += map(self.node.GetNodeReference, ("ranges", "heat", "shade", "verdictColours"))
        folders = {tree.GetItemParent(item) for node in own if node and (item := tree.GetItemByDataNode(node))}
        for node in [*own, self.node]:
            nodes.remove(node)
        for folder in folders:
            if tree.HasItemAttribute(folder, FOLDER_ATTRIBUTE) and not tree.GetNumberOfItemChildren(folder):
                tree.RemoveItem(folder)

    def _references(self, kind: str, names: dict) -> dict[str, Node]:
        found = {name: self.node.GetNodeReference(nodes.as_key(kind, name)) for name in names}
        return {name: node for name, node in found.items() if node}


@lru_cache(maxsize=8)
def _decoded(text: str, kind: Any) -> Any:
    """Every change in the scene asks for the record again."""
    return from_plain(kind, json.loads(bytes.fromhex(text)))


def all_results() -> list[Result]:
    """Includes those whose maps or scans the user has deleted."""
    return [Result(node) for node in nodes.with_role("vtkMRMLScriptedModuleNode", ROLE)]


def results() -> list[Result]:
    return [result for result in all_results() if result.maps and result.scans]


def result_for(exam: exams.Exam | None) -> Result | None:
    return next((result for result in reversed(results()) if result.exam == exam), None)
