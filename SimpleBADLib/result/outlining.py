"""Grows an outline from a point, and describes it and those that the reader has drawn."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..core.atomic import new_folder, refuse_existing
from ..core.errors import InputError
from ..core.options import OutlineOptions, as_names, require_choice
from ..core.review import ACCEPTED, OUTLINES_FOLDER, REVIEW_FILE, Review, review_in
from ..core.sequences import best_to_show
from ..core.study_record import FINDINGS_FILE, STUDY_FILE, StudyRecord
from ..findings.growth import outline_at
from ..findings.outlines import Outline
from ..io.grids import RAS_TO_LPS, apply
from ..io.images import read_grid, write_image
from ..io.scans import Scan
from .examined_scans import ExaminedScans, examined_scans
from .result import Result
from .reviewing import describe_drawn, drawn_outlines, in_reference


def outline_result(folder: Path, target: Path, options: OutlineOptions) -> Review:
    refuse_existing(target)
    state = folder / STUDY_FILE
    examined = _opened(folder.absolute(), state.stat().st_mtime_ns if state.is_file() else 0)
    record, scans = examined.record, examined.scans
    source = Path(options.review).expanduser() if options.review else folder
    review, drawn = review_in(source), drawn_outlines(source)
    if options.at is not None:
        number = max([0, *review.known(record), *drawn]) + 1
        grown = _grown(record, scans, _point(options.at), options.on or best_to_show(scans))
        # On the grid of the other findings, to which an editor would bring it anyway.
        grid = in_reference(read_grid(folder / FINDINGS_FILE), record)
        around = grid.cropped(grown.box_on(grid))
        drawn[number] = Outline.of_mask(grown.on(around), around)
        review.decide(number, ACCEPTED)
    parts = describe_drawn(drawn, record, review, examined.describer)
    with new_folder(target, last=REVIEW_FILE) as partial:
        (partial / OUTLINES_FOLDER).mkdir()
        for number, part in parts.items():
            write_image(partial / OUTLINES_FOLDER / f"{number}.nrrd", part.mask.view(np.uint8), part.grid)
        review.save(partial)
    return review


@lru_cache(maxsize=1)
def _opened(folder: Path, modified: int) -> ExaminedScans:
    """The panel's worker keeps the last study, so that a click waits for no reading."""
    return examined_scans(folder, Result.load(folder).record)


def _point(text: str | Iterable[object]) -> np.ndarray:
    """In LPS."""
    try:
        point = np.array(as_names(text), float)
    except ValueError:
        point = np.array([])
    if point.shape != (3,) or not np.isfinite(point).all():
        raise InputError(f"{text!r} is no point. Give its RAS coordinates in millimetres, as in --at=25,-17,20.")
    return apply(RAS_TO_LPS, point)


def _grown(record: StudyRecord, scans: Mapping[str, Scan], point: np.ndarray, sequence: str) -> Outline:
    require_choice("sequence", sequence, scans)
    to_scan = np.array(record.transforms[sequence]) @ np.linalg.inv(record.transforms[record.reference])
    if (outline := outline_at(point, scans[sequence], to_scan)) is None:
        raise InputError(
            f"Nothing at that point stands out from its surroundings on {sequence}. "
            "Try the lesion's middle or another sequence, or draw its outline."
        )
    return outline
