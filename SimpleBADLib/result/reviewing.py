"""A result's findings as the reader left them: accepted, rejected, redrawn or added."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ..core.change import redrawn_change
from ..core.errors import InputError
from ..core.options import as_names
from ..core.review import ACCEPTED, OUTLINES_FOLDER, REVIEW_FILE, UNREVIEWED, Review, outline_files, review_in
from ..core.study_record import CANDIDATES_FILE, FINDINGS_FILE, RESOLVED_FILE, Finding, StudyRecord
from ..findings.describer import Describer
from ..findings.outlines import TOUCHING, Outline, outlines_in
from ..io.grids import RAS_TO_LPS, Grid, apply
from ..io.images import grid_of, open_image, read_image, require_orientation
from .examined_scans import ExaminedScans, examined_scans
from .spaces import maps_to_reference

_CRUMB_MM3 = 14  # a 3 mm sphere. A smaller part, such as an eraser leaves, is no finding of its own.


@dataclass(frozen=True, eq=False)
class Reviewed:
    findings: list[Finding]  # those that the reader's threshold lists, with corrected regions
    outlines: dict[int, Outline]  # by finding, in the reference's space
    verdicts: dict[int, str]
    review: Review  # with the comments, the names and the threshold

    @property
    def accepted(self) -> list[Finding]:
        return [finding for finding in self.findings if self.verdicts[finding.number].startswith(ACCEPTED)]


def reviewed(
    folder: Path, record: StudyRecord, accept: str | Iterable[int] | None, examined: ExaminedScans | None = None
) -> Reviewed:
    """`examined` spares reading the scans again, on which a reader's outlines are described."""
    review, outlines, drawn = review_in(folder), _found_outlines(folder, record), drawn_outlines(folder)
    # Version 0.1 had no candidates, so a script may give an outline of its own the number after the last finding.
    strangers = {number for number in drawn.keys() & outlines.keys() if not _overlap(drawn[number], outlines[number])}
    strangers -= {finding.number for finding in review.drawn}
    record = replace(record, candidates=[one for one in record.candidates if one.number not in strangers])
    found = Review().known(record)
    review.drawn = [finding for finding in review.drawn if finding.number in drawn]
    _apply_choice(folder, record, review, drawn, accept)
    if missing := sorted({one.number for one in review.listed(record)} - outlines.keys() - drawn.keys()):
        raise InputError(
            f"{folder / FINDINGS_FILE} lacks finding {missing[0]}. Put edits in {OUTLINES_FOLDER}/. "
            "If the finding lies beyond the grid of the maps, run detect again without --space."
        )

    accepted = {number: drawn[number] for number in drawn.keys() & review.accepted}
    if accepted:
        accepted = describe_drawn(accepted, record, review, (examined or examined_scans(folder, record)).describer)
    outlines = drawn | outlines | accepted
    findings = [one if one.strength else replace(one, strength=np.nan) for one in review.listed(record)]
    verdicts = {finding.number: review.verdict(finding.number) for finding in findings}
    verdicts |= {
        number: f"{ACCEPTED}, {'redrawn' if number in found else 'added by the reader'}" for number in accepted
    }
    return Reviewed(findings, {one.number: outlines[one.number] for one in findings}, verdicts, review)


def describe_drawn(
    drawn: Mapping[int, Outline], record: StudyRecord, review: Review, describer: Describer
) -> dict[int, Outline]:
    """Puts a description of each connected part of the reader's outlines into `review`, and gives the parts.

    One part keeps its outline's number. The others are added findings with its name and verdict.
    """
    found = Review().known(record)
    highest, parts = max([0, *review.known(record), *drawn]), {}
    for number, outline in sorted(drawn.items()):
        parts[number], *others = _connected_parts(outline, found.get(number))
        for part in others:
            parts[highest := highest + 1] = part
            review.decide(highest, review.verdict(number))
            review.set_text(review.names, highest, review.names.get(number, ""))
    review.drawn = [finding for finding in review.drawn if finding.number not in parts]
    for number, part in parts.items():
        finding = describer.redescribe(number, found.get(number), part)
        review.drawn.append(
            redrawn_change(finding, found[number]) if number in found else replace(finding, strength=0.0)
        )
    return parts


def _connected_parts(outline: Outline, finding: Finding | None) -> list[Outline]:
    """First the one at the finding's peak, and then by size."""
    labels = ndimage.label(outline.mask, TOUCHING)[0]
    sizes = np.bincount(labels.ravel())[1:] * abs(np.linalg.det(outline.grid.to_world))
    if (crumbs := np.isin(labels, np.flatnonzero(sizes < min(_CRUMB_MM3, sizes.max())) + 1)).any():
        solid = outline.mask & ~crumbs
        nearest = ndimage.distance_transform_edt(~solid, outline.grid.spacing[::-1], False, return_indices=True)
        labels[crumbs] = labels[tuple(nearest)][crumbs]
    parts = sorted(outlines_in(labels, outline.grid).values(), key=lambda part: -part.mask.sum())
    return sorted(
        parts, key=lambda part: not (finding and part.contains(apply(RAS_TO_LPS, np.array(finding.peak_ras))))
    )


def _overlap(outline: Outline, other: Outline) -> bool:
    return bool(outline.on(other.grid)[other.mask].any())


def _found_outlines(folder: Path, record: StudyRecord) -> dict[int, Outline]:
    outlines: dict[int, Outline] = {}
    for file in [*[CANDIDATES_FILE] * bool(record.candidates), *[RESOLVED_FILE] * bool(record.prior), FINDINGS_FILE]:
        labels, grid = read_image(folder / file)
        outlines |= outlines_in(labels, in_reference(grid, record))
    return outlines


def in_reference(grid: Grid, record: StudyRecord) -> Grid:
    """Where the grid of a result's maps lies in the reference's space."""
    return Grid(grid.size, maps_to_reference(record) @ grid.to_world)


def _apply_choice(
    folder: Path, record: StudyRecord, review: Review, drawn: Iterable[int], accept: str | Iterable[int] | None
) -> None:
    """`accept` overrules what the review has accepted."""
    listed = sorted({*(finding.number for finding in review.listed(record)), *drawn})
    if accept is None and listed and not (folder / REVIEW_FILE).exists():
        raise InputError(f"{folder} has not been reviewed. Name the findings with --accept 1,3 or --accept all.")
    if accept is not None:
        chosen = _numbers(accept, listed)
        for number in {*review.accepted, *chosen}:
            review.decide(number, ACCEPTED if number in chosen else UNREVIEWED)
    if unknown := sorted({*review.accepted} - {*review.known(record), *drawn}):
        raise InputError(f"{folder} has no finding {unknown[0]}. It has {len(listed)}, listed in findings.csv.")


def _numbers(accept: str | Iterable[int], listed: list[int]) -> list[int]:
    words = [word.lower() for word in as_names(accept if isinstance(accept, str) else map(str, accept))]
    if words in (["all"], ["none"]):
        return listed if words == ["all"] else []
    if wrong := [word for word in words if not word.isdecimal()]:
        raise InputError(f"{wrong[0]!r} is not the number of a finding. Give numbers such as 1,3, or all, or none.")
    return list(map(int, words))


def drawn_outlines(folder: Path) -> dict[int, Outline]:
    outlines = {}
    for number, file in outline_files(folder).items():
        image = open_image(file, segmentation=True)
        require_orientation(file)
        labels = sitk.GetArrayFromImage(image)
        if labels.ndim != 3 or not labels.any():
            raise InputError(f"{file} is empty or has several layers. An outline is one mask.")
        several = labels[labels != 0].min() != labels.max()  # a whole segmentation, in which its number counts
        voxels = np.flatnonzero(labels == number if several else labels)
        if not len(voxels):
            raise InputError(f"{file} holds several labels, and {number} is not among them.")
        outlines[number] = Outline.of_voxels(voxels, grid_of(image))
    return outlines
