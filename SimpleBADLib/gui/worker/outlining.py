"""Has the worker grow an outline from a click, and measure the outlines that the reader has drawn."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import slicer

from ...core.errors import InputError
from ...core.options import OutlineOptions
from ...core.review import ACCEPTED, Review
from ...core.study_record import FINDINGS_FILE, Finding
from ..scene import drawings, geometry, review_files
from ..scene.drawings import Drawing
from ..scene.findings import Findings
from ..scene.nodes import Node
from ..scene.result import Result
from ..scene.result_saving import save_image, save_scans
from ..scene.segments import Mask
from . import process
from .arguments import as_flags
from .job import Job

# One result's scans stay written, and loaded in the worker, so that a click waits for neither.
_written: tuple[Node, Path] | None = None
_last_job: Job | None = None


def prepare(result: Result) -> Job[None]:
    return _outline(result, {}, lambda *_: None)


def add_at(result: Result, point: np.ndarray, sequence: str) -> Job[Finding]:
    """Grows a finding from a world position. Where a finding or candidate lies already, that is accepted at once."""
    _wait_for_last()
    findings, index = Findings(result), geometry.index_at(drawings.required_outlines(result), point)
    not_rejected = result.review.known(result.record).keys() - set(result.review.rejected)
    if there := int(findings.numbers_at(index[None], not_rejected)[0]):
        findings.decide(there, ACCEPTED)
        findings.choose(there)
        return _outline(result, {}, lambda *_: result.review.known(result.record)[there])

    def collect(review: Review, masks: Mapping[int, Mask]) -> Finding:
        ((number, mask),) = masks.items()
        taken = findings.numbers_at(mask.indices, not_rejected & {finding.number for finding in findings.all}) != 0
        findings.take_outlines(masks, review)
        if taken.any() and not taken.all():  # it grew into a neighbour, whose volume must not count twice
            drawings.add_segment(
                result, number, mask=Mask.of_indices(np.argwhere(mask.voxels)[~taken, ::-1], mask.to_maps)
            )
        findings.choose(number)
        return result.review.known(result.record)[number]

    seed = geometry.transform_points(result.maps_to_reference(), index)
    return _outline(result, {}, collect, at=[f"{value:.3f}" for value in seed], on=sequence)


def describe_drawings(result: Result) -> Job[list[Finding]]:
    """Makes each connected part of what the reader has drawn a described finding."""
    _wait_for_last()
    findings, sent = Findings(result), drawings.undescribed(result)

    def collect(review: Review, masks: Mapping[int, Mask]) -> list[Finding]:
        if _versions(drawings.undescribed(result)) == _versions(sent):  # or the reader has drawn on meanwhile
            findings.take_outlines(masks, review, [drawing.key for drawing in sent.values()])
        return findings.all

    findings.follow_segments()
    return _outline(result, sent, collect)


def is_busy() -> bool:
    return bool(_last_job and not _last_job.finished)


def release(only_if_gone: bool = False) -> None:
    """Removes the written scans."""
    global _written
    if _written and not (only_if_gone and slicer.mrmlScene.IsNodePresent(_written[0])):
        shutil.rmtree(_written[1], ignore_errors=True)
        _written = None


def _versions(drawn: Mapping[int, Drawing]) -> list[tuple[int, str, int]]:
    return [(number, drawing.key, drawing.mask.checksum) for number, drawing in drawn.items()]


def _wait_for_last() -> None:
    """Two at once would give two findings one number."""
    while _last_job and not _last_job.finished:
        _last_job.wait_until_finished()


def _outline[T](
    result: Result, drawn: Mapping[int, Drawing], collect: Callable[[Review, dict], T], **choices: object
) -> Job[T]:
    global _last_job
    _wait_for_last()

    def arguments(scratch: Path) -> list[str]:
        review_files.write(result, scratch / "review", drawn)
        flags = as_flags(OutlineOptions, scratch / "outlined", review=scratch / "review", **choices)
        return ["outline", str(_scans_of(result)), *flags]

    def read(scratch: Path) -> T:
        if not slicer.mrmlScene.IsNodePresent(result.node):
            raise InputError("The result was removed meanwhile.")
        masks = review_files.read_outlines(scratch / "outlined", np.linalg.inv(result.maps_to_reference()))
        return collect(Review.load(scratch / "outlined"), masks)

    _last_job = job = Job(arguments, read)
    return job


def _scans_of(result: Result) -> Path:
    global _written
    if not (_written and _written[0] is result.node and _written[1].is_dir()):
        release()
        process.warm_up()
        _written = result.node, process.private_folder()
        try:
            save_scans(result, _written[1])
            save_image(
                result, slicer.util.arrayFromVolume(result.outlines), _written[1] / FINDINGS_FILE
            )  # for its grid
        except BaseException:
            release()
            raise
    return _written[1]
