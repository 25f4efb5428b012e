"""A study together with the earlier exam that `--prior` names."""

import os
from dataclasses import replace

from ...core.errors import InputError
from ...core.options import ExamineOptions
from ...core.progress import Listener
from ...core.series_choice import UnknownSeriesError, assignment_pairs
from ...core.study_record import STUDY_FILE, StudyRecord
from ..sources import as_path, source_exists
from ..study import Selection, Study
from .selection import Input, select


def select_with_prior(source: Input, options: ExamineOptions, listener: Listener) -> Selection:
    """Each correction in `options.assign` must fit a series of either exam."""
    if options.prior is None:
        return select(source, options.start, listener, options.assign)
    current, unknown_now = _select_fitting(source, options, listener)
    if len(current.studies) > 1:
        raise InputError("A prior exam belongs to one study. For a cohort, put its id in the table's 'prior' column.")
    prior, unknown_then = _select_fitting(_examined(options.prior), replace(options, start=None), listener)
    for name in unknown_now.keys() & unknown_then.keys():
        raise unknown_now[name]
    return replace(current, studies=[replace(current.studies[0], prior=replace(prior.only_study(), prior=None))])


def _select_fitting(
    source: Input, options: ExamineOptions, listener: Listener
) -> tuple[Selection, dict[str, UnknownSeriesError]]:
    """Also gives the corrections that fit none of its series."""
    unknown: dict[str, UnknownSeriesError] = {}
    while True:
        assign = [f"{name}={kind}" for name, kind in assignment_pairs(options.assign) if name not in unknown]
        try:
            return select(source, options.start, listener, assign), unknown
        except UnknownSeriesError as error:
            unknown[error.name] = error


def _examined(prior: Input) -> Input:
    """A folder that detect wrote stands for the scans that it was made from."""
    place = prior[0] if isinstance(prior, list) and len(prior) == 1 else prior
    if not isinstance(place, str | os.PathLike) or not source_exists(as_path(place) / STUDY_FILE):
        return prior
    record = StudyRecord.load(folder := as_path(place))
    return Study(record.id, {name: folder / file for name, file in record.sequences.items()})
