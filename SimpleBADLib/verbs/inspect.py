"""`inspect`: the studies and sequences found, as a cohort table to correct."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.atomic import refuse_existing
from ..core.errors import InputError
from ..core.notices import NOTE, WARNING, Notice
from ..core.options import PathLike, ReadOptions
from ..core.progress import Failure, Listener, ignore
from ..core.sequences import MAX_SEQUENCES, is_image_file
from ..core.series_choice import SERIES_COLUMNS, SERIES_LIST_NOTICE, Verdict, series_list_of
from ..core.sidecars import read_b_values
from ..io.cohorts.selection import Input, as_path, select
from ..io.cohorts.table_files import write_rows
from ..io.cohorts.tables import write_table
from ..io.sources import path_of, source_exists, split_source
from ..io.study import Study
from .signatures import takes


@takes(ReadOptions)
def inspect(source: Input, out: PathLike | None = None, *, progress: Listener = ignore, **options: Any) -> list[Study]:
    """Finds the studies and their sequences, and reads no voxels. A `Study` that cannot be used has a `problem`.

    Parameters
    ----------
    source : a study or a cohort
        A study as for `examine`; or a table, a folder of studies, a list of `Study` or a pandas DataFrame.
    out : path
        A cohort table to write, for you to correct.

    Examples
    --------
    >>> studies = sb.inspect("patient", assign={"T1.nii.gz": "none"})
    """
    table = None if out is None else as_path(out)
    if table:
        refuse_existing(table)
        refuse_existing(series_list_of(table))
    selection = select(source, listener=progress, assign=ReadOptions(**options).assign)
    studies = [replace(study, problem=study.problem or _problem_of(study)) for study in selection.studies]
    if table:
        write_table(studies, table)
        if selection.verdicts:
            _write_series_list(selection.verdicts, series_list_of(table))
            progress(Notice("series_list", NOTE, SERIES_LIST_NOTICE))
    for study in studies:
        for note in study.notes:
            progress(replace(note, study=study.id))
        if study.problem:
            progress(Failure(study.problem, study.id))
        if study.rival_masks:
            names = " and ".join(path_of(mask).name for mask in study.rival_masks)
            detail = f"{names} could each be the lesion mask, so their cell lists each. Keep one."
            progress(Notice("rival_masks", WARNING, "", detail, study.id))
        if study.prior:
            _warn_of_unclear_dates(study, study.prior, progress)
    return studies


def _warn_of_unclear_dates(study: Study, prior: Study, progress: Listener) -> None:
    """They stop only a comparison, so they are no `problem`."""
    try:
        _ = study.date, prior.date
    except InputError as error:
        progress(Notice("unclear_date", WARNING, "It cannot be compared with its prior.", str(error), study.id))


def _problem_of(study: Study) -> str:
    """What the files' headers show."""
    from ..io.images import read_grid, require_orientation

    if len(study.images) > MAX_SEQUENCES:
        return f"{study.id} has {len(study.images)} sequences, and the limit is {MAX_SEQUENCES}."
    problems = []
    for source in filter(None, (*study.images.values(), study.mask, study.start)):
        file, _ = split_source(path_of(source))
        try:
            if not source_exists(source):
                raise InputError(f"{file} does not exist.")
            if source == study.mask:
                read_grid(source, segmentation=True)
            elif is_image_file(file.name):
                read_grid(file, series=bool(read_b_values(file)))
                require_orientation(file)
        except (InputError, OSError) as error:
            problems.append(str(error))
    return " ".join(dict.fromkeys(problems))


def _write_series_list(verdicts: dict[str, list[Verdict]], path: Path) -> None:
    rows = [
        (study, one.series.title, one.series.label, one.sequence or "", "yes" if one.used else "no", one.remark)
        for study, found in verdicts.items()
        for one in found
    ]
    write_rows(path, [SERIES_COLUMNS, *rows])
