"""A result's findings in the scene: where they lie, and what the reader has made of them."""

from dataclasses import dataclass

import numpy as np
import slicer

from ...core.errors import InputError
from ...core.finding_text import colour_of, title_of
from ...core.options import require_choice
from ...core.review import ACCEPTED, REJECTED, UNREVIEWED, Review
from ...core.study_record import Finding
from . import segments, views
from .nodes import Node, Volume
from .result import Result

_SENT = "sentFindings"
_EDITOR = "SegmentEditor"  # the module, and the singleton tag of its settings


@dataclass(frozen=True)
class Findings:
    """Like `Result`, a view of nodes."""

    result: Result

    @property
    def all(self) -> list[Finding]:
        return self.result.record.findings or []

    @property
    def labels(self) -> Volume | None:
        return self.result.node.GetNodeReference("findings")

    @property
    def review(self) -> Review:
        return Review(self._numbers(ACCEPTED), self._numbers(REJECTED))

    def decide(self, number: int, verdict: str) -> None:
        """A segment that is no longer accepted is hidden, and keeps its edits."""
        require_choice("finding", number, [finding.number for finding in self.all])
        require_choice("verdict", verdict, (ACCEPTED, REJECTED, UNREVIEWED))
        review = self.review
        review.decide(number, verdict)
        self._set_numbers(ACCEPTED, review.accepted)
        self._set_numbers(REJECTED, review.rejected)
        if (segmentation := self.result.segmentation) and segmentation.GetSegmentation().GetSegment(_id(number)):
            segmentation.GetDisplayNode().SetSegmentVisibility(_id(number), verdict == ACCEPTED)

    def point_out(self, finding: Finding) -> np.ndarray:
        """Takes the views and the crosshair to its peak, whose world position is returned."""
        point = self.result.from_template(finding.peak_mni)
        views.jump_to(point)
        crosshair = views.crosshair()
        crosshair.SetCrosshairRAS(point)
        if crosshair.GetCrosshairMode() == crosshair.NoCrosshair:
            crosshair.SetCrosshairMode(crosshair.ShowSmallBasic)
        return point

    def to_segmentation(self) -> Node:
        """Gives each accepted finding a segment. Those that have one keep it as it is."""
        labels, accepted = self._required_labels(), self.review.accepted
        segmentation = self.result.segmentation or self._new_segmentation(labels)
        for finding in self.all:
            if finding.number in accepted and not segmentation.GetSegmentation().GetSegment(_id(finding.number)):
                name, colour = title_of(finding), colour_of(finding.number)
                segments.add(segmentation, _id(finding.number), name, colour, labels, finding.number)
        self._set_numbers(_SENT, sorted({*self._numbers(_SENT), *accepted}))
        segmentation.GetDisplayNode().SetVisibility(True)
        views.hide_misplaced()
        return segmentation

    def open_editor(self) -> None:
        segmentation = self.to_segmentation()
        settings = slicer.mrmlScene.GetSingletonNode(_EDITOR, "vtkMRMLSegmentEditorNode")
        if not settings:
            settings = slicer.vtkMRMLSegmentEditorNode()
            settings.SetSingletonTag(_EDITOR)
            settings = slicer.mrmlScene.AddNode(settings)
        settings.SetAndObserveSegmentationNode(segmentation)
        settings.SetAndObserveSourceVolumeNode(views.preferred_scan(self.result.scans))
        slicer.util.selectModule(_EDITOR)

    def drawn(self) -> dict[int, segments.Mask]:
        """The accepted findings that were edited, and the reader's own segments under the numbers that follow."""
        if not (segmentation := self.result.segmentation):
            return {}
        labels, accepted = self._required_labels(), self.review.accepted
        masks = {key: segments.mask_of(segmentation, key, labels) for key in segments.ids_in(segmentation)}
        drawn = {}
        for finding in self.all:
            mask = masks.pop(_id(finding.number), None)
            if finding.number not in accepted:
                continue
            if mask is None and finding.number in self._numbers(_SENT):
                raise InputError(f"Finding {finding.number} is accepted, but its segment is gone or empty. Reject it.")
            if mask and not mask.equals(slicer.util.arrayFromVolume(labels) == finding.number):
                drawn[finding.number] = mask
        return drawn | dict(enumerate(filter(None, masks.values()), len(self.all) + 1))

    def _required_labels(self) -> Volume:
        if not self.labels:
            raise InputError("The findings are not in the scene. Compute the maps again, with the method fused.")
        return self.labels

    def _new_segmentation(self, labels: Volume) -> Node:
        segmentation = segments.create(self.result, "segmentation", f"{labels.GetName()}, accepted")
        segmentation.GetDisplayNode().SetOpacity2DFill(0.15)
        # On a grid of thick slices the editor would lose small findings.
        segmentation.SetReferenceImageGeometryParameterFromVolumeNode(labels)
        self._set_numbers(_SENT, [])
        return segmentation

    def _numbers(self, name: str) -> list[int]:
        return list(map(int, self.result.node.GetParameter(name).split()))

    def _set_numbers(self, name: str, numbers: list[int]) -> None:
        self.result.node.SetParameter(name, " ".join(map(str, numbers)))


def _id(number: int) -> str:
    return f"Finding_{number}"
