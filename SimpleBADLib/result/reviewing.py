"""A result's findings as the reader left them: accepted, rejected, redrawn or added."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.options import as_names
from ..core.review import ACCEPTED, OUTLINES_FOLDER, REVIEW_FILE, UNREVIEWED, Review
from ..core.sequences import without_suffix
from ..core.study_record import FINDINGS_FILE, Finding, StudyRecord
from ..findings.description import redescribe
from ..findings.outlines import Outline, outlines_in
from ..io.images import grid_of, open_image, read_image, require_orientation
from ..io.sources import visible_entries
from .spaces import maps_to_reference

_HIGHEST_NUMBER = 9999


@dataclass(frozen=True, eq=False)
class Reviewed:
    findings: list[Finding]
    outlines: dict[int, Outline]  # by finding, in the reference's space
    verdicts: dict[int, str]

    @property
    def accepted(self) -> list[Finding]:
        return [finding for finding in self.findings if self.verdicts[finding.number].startswith(ACCEPTED)]


def reviewed(folder: Path, record: StudyRecord, accept: str | Iterable[int] | None) -> Reviewed:
    findings = {finding.number: finding for finding in record.findings or []}
    to_patient = np.array(record.transforms[record.reference])
    outlines = outlines_in(*read_image(folder / FINDINGS_FILE))
    outlines = {number: outline.moved(maps_to_reference(record)) for number, outline in outlines.items()}
    drawn = _drawn_outlines(folder / OUTLINES_FOLDER)
    if missing := sorted(findings.keys() - outlines.keys() - drawn.keys()):
        raise InputError(f"{folder / FINDINGS_FILE} lacks finding {missing[0]}. Put edits in {OUTLINES_FOLDER}/.")
    review = _review(folder, sorted(findings.keys() | drawn.keys()), accept)

    verdicts = {number: review.verdict(number) for number in findings}
    for number, outline in drawn.items():
        if number in review.accepted:
            verdicts[number] = f"{ACCEPTED}, {'redrawn' if number in findings else 'added by the reader'}"
            findings[number] = redescribe(number, findings.get(number), outline, to_patient)
        if number in review.accepted or number not in outlines:
            outlines[number] = outline
    return Reviewed([findings[number] for number in sorted(findings)], outlines, verdicts)


def _review(folder: Path, known: list[int], accept: str | Iterable[int] | None) -> Review:
    saved = (folder / REVIEW_FILE).exists()
    if accept is None and known and not saved:
        raise InputError(f"{folder} has not been reviewed. Name the findings with --accept 1,3 or --accept all.")
    review = Review.load(folder) if saved else Review()
    if accept is not None:
        chosen = _numbers(accept, known)
        for number in {*review.accepted, *chosen}:
            review.decide(number, ACCEPTED if number in chosen else UNREVIEWED)
    if unknown := sorted({*review.accepted} - {*known}):
        raise InputError(f"{folder} has no finding {unknown[0]}. It has {len(known)}, listed in findings.csv.")
    return review


def _numbers(accept: str | Iterable[int], known: list[int]) -> list[int]:
    words = [word.lower() for word in as_names(accept if isinstance(accept, str) else map(str, accept))]
    if words in (["all"], ["none"]):
        return known if words == ["all"] else []
    if wrong := [word for word in words if not word.isdecimal()]:
        raise InputError(f"{wrong[0]!r} is not the number of a finding. Give numbers such as 1,3, or all, or none.")
    return list(map(int, words))


def _drawn_outlines(folder: Path) -> dict[int, Outline]:
    outlines = {}
    for file in visible_entries(folder) if folder.is_dir() else []:
        stem = without_suffix(file.name).removesuffix(".seg")
        if not stem.isdecimal() or not 0 < int(stem) <= _HIGHEST_NUMBER or int(stem) in outlines:
            raise InputError(f"{file} must be the one outline named after its finding's number, such as 3.nii.gz.")
        image = open_image(file, segmentation=True)
        require_orientation(file)
        labels = sitk.GetArrayFromImage(image)
        if labels.ndim != 3 or not labels.any():
            raise InputError(f"{file} is empty or has several layers. An outline is one mask.")
        several = labels[labels != 0].min() != labels.max()  # a whole segmentation, in which its number counts
        voxels = np.flatnonzero(labels == int(stem) if several else labels)
        if not len(voxels):
            raise InputError(f"{file} holds several labels, and {stem} is not among them.")
        outlines[int(stem)] = Outline.of_voxels(voxels, grid_of(image))
    return outlines
