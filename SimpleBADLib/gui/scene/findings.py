"""A result's findings in the scene, and all that a reader can do with them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import slicer

from ...core import change
from ...core.errors import InputError
from ...core.finding_text import title_of
from ...core.options import require_choice
from ...core.review import ACCEPTED, REJECTED, UNREVIEWED, Review
from ...core.study_record import Finding, Totals
from ...core.totals import totals_of
from . import drawings, geometry, outlines, review_files, segments, views
from .nodes import Node, Volume
from .result import Result
from .segments import Mask

_EDITOR = "SegmentEditor"  # the module, and the singleton tag of its settings


@dataclass(frozen=True)
class Findings:
    """Like `Result`, a view of nodes."""

    result: Result

    @property
    def all(self) -> list[Finding]:
        """As the table lists them: those that reach the threshold, are accepted or were added."""
        return self.result.listed

    @property
    def labels(self) -> Volume | None:
        return self.result.node.GetNodeReference("findings")

    @property
    def review(self) -> Review:
        return self.result.review

    @property
    def totals(self) -> Totals:
        """Of those that are not rejected."""
        rejected = self.review.rejected
        return totals_of([finding for finding in self.all if finding.number not in rejected])

    @property
    def threshold(self) -> float:
        return self.review.threshold or self.result.record.finding_threshold

    def set_threshold(self, threshold: float | None) -> None:
        """Lists the findings and candidates that reach it. None is the threshold that they were computed with."""
        if threshold is not None and not 0 < threshold < np.inf:
            raise InputError(f"The threshold must be a positive number, not {threshold}.")
        with self._changing() as review:
            review.threshold = threshold
        if (method := self.result.record.finding_method) in self.result.maps:
            self.result.set_threshold(method, self.threshold)

    def decide(self, number: int | Iterable[int], verdict: str) -> None:
        """Takes one number or several. A segment that is no longer accepted is hidden, and keeps its edits."""
        numbers = list(number) if isinstance(number, Iterable) else [number]
        require_choice("verdict", verdict, (ACCEPTED, REJECTED, UNREVIEWED))
        with self._changing(*numbers) as review:
            for each in numbers:
                review.decide(int(each), verdict)

    def comment(self, number: int, text: str) -> None:
        with self._changing(number) as review:
            review.set_text(review.comments, number, text)

    def correct_region(self, number: int, region: str) -> None:
        """An empty name brings the atlas's back."""
        with self._changing(number) as review:
            review.set_text(review.regions, number, region)

    def point_out(self, finding: Finding) -> np.ndarray:
        """Centres the views on its peak, whose world position is returned."""
        return views.point_out(self.result, finding)

    def choose(self, number: int) -> None:
        """Marks it in the table and the views, which stay where they are."""
        self.result.set_display(chosen=number)
        outlines.restyle(self.result)

    def numbers_at(self, indices: np.ndarray, among: Collection[int]) -> np.ndarray:
        """For (n, 3) indices of the maps, the number of the finding there if it is `among` these, or else 0."""
        drawn, accepted = drawings.drawings_of(self.result), self.review.accepted
        numbers = geometry.nearest_values(slicer.util.arrayFromVolume(self.result.outlines), indices).astype(int)
        numbers[
            np.isin(numbers, [number for number in drawn if number in accepted]) | ~np.isin(numbers, list(among))
        ] = 0
        for number in drawn.keys() & set(among):
            numbers[drawn[number].mask.contains(indices)] = number
        return numbers

    def to_segmentation(self) -> Node:
        """Gives each accepted finding a segment. Those that have one keep it as it is."""
        segmentation, accepted = drawings.segmentation_of(self.result), self.review.accepted
        present, found = segments.ids_in(segmentation), outlines.voxels_of(self.result.outlines)
        for finding in change.present(self.all):
            if (
                finding.number in accepted
                and finding.number in found
                and segments.key_of(finding.number) not in present
            ):
                drawings.add_segment(self.result, finding.number, title_of(finding))
        self.result.set_display(outlined=True)
        views.paint(self.result)
        return segmentation

    def open_editor(self) -> None:
        segmentation = self.to_segmentation()
        settings = slicer.mrmlScene.GetSingletonNode(_EDITOR, "vtkMRMLSegmentEditorNode")
        if not settings:
            settings = slicer.vtkMRMLSegmentEditorNode()
            settings.SetSingletonTag(_EDITOR)
            settings = slicer.mrmlScene.AddNode(settings)
        settings.SetAndObserveSegmentationNode(segmentation)
        settings.SetAndObserveSourceVolumeNode(views.scan_on_screen(self.result))
        slicer.util.selectModule(_EDITOR)

    def take_outlines(self, masks: Mapping[int, Mask], source: Review, replaced: Iterable[str] = ()) -> None:
        """Adds or redraws findings, with the descriptions and names in `source`. The segments `replaced` go."""
        known = self.review.known(self.result.record)
        described = {finding.number: finding for finding in source.drawn if finding.number in masks}
        for key in replaced:
            drawings.segmentation_of(self.result).RemoveSegment(key)
        with self._changing() as review:
            for number, mask in masks.items():
                review.set_text(review.names, number, source.names.get(number, ""))
                drawings.add_segment(self.result, number, review.names.get(number, ""), mask)
                if number not in known:
                    review.decide(number, source.verdict(number))
            review.drawn = [*(finding for finding in review.drawn if finding.number not in masks), *described.values()]
            drawings.mark_described(self.result, list(described))
        views.paint(self.result, only_empty=True)

    def follow_segments(self) -> None:
        """Takes over the names of segments, and forgets the outlines that the reader has removed or restored."""
        current, review = drawings.drawings_of(self.result), self.review
        gone = [finding.number for finding in review.drawn if finding.number not in current]
        renamed = {
            number: drawing.name
            for number, drawing in current.items()
            if not drawing.is_new and drawing.name != review.names.get(number, "")
        }
        if gone or renamed:
            with self._changing() as review:
                for number in gone:
                    review.forget_outline(number, self.result.record)
                for number, name in renamed.items():
                    review.set_text(review.names, number, name)

    @contextmanager
    def _changing(self, *numbers: int) -> Iterator[Review]:
        """The review, for a change to these findings that is then shown and saved."""
        review = self.review
        known = review.known(self.result.record)
        if unknown := [number for number in numbers if number not in known]:
            raise InputError(f"{unknown[0]!r} is not a valid finding. The study has {len(known)}, with the candidates.")
        yield review
        self.result.keep_document("review", review)
        outlines.restyle(self.result)
        review_files.save_linked(self.result)
