"""`inspect`: the studies and sequences found, as a cohort table to correct."""

from dataclasses import replace
from pathlib import Path

from ..core.atomic import refuse_existing
from ..core.errors import InputError
from ..core.progress import Failure, Listener, Notice, ignore
from ..core.sequences import MAX_SEQUENCES, is_image_file
from ..core.series_choice import SERIES_COLUMNS, SERIES_LIST_NOTICE, Assignments, Verdict, series_list_of
from ..core.sidecars import read_b_values
from ..io.cohorts.selection import Input, PathLike, as_path, select
from ..io.cohorts.table_files import write_rows
from ..io.cohorts.tables import write_table
from ..io.sources import path_of, source_exists, split_source
from ..io.study import Study


def inspect(
    source: Input, out: PathLike | None = None, *, assign: Assignments = (), progress: Listener = ignore
) -> list[Study]:
    """Reads no voxels. A study that cannot be used has a `problem`, and keeps its row for the user to complete.

    `assign` gives every series or file of a name a sequence, or "none": `{"t2_dixon": "T2"}` or `["t2_dixon=T2"]`.
    """
    table = None if out is None else as_path(out)
    if table:
        refuse_existing(table)
        refuse_existing(series_list_of(table))
    selection = select(source, listener=progress, assign=assign)
    studies = [replace(study, problem=study.problem or _problem_of(study)) for study in selection.studies]
    if table:
        write_table(studies, table)
        if selection.verdicts:
            _write_series_list(selection.verdicts, series_list_of(table))
            progress(Notice(SERIES_LIST_NOTICE))
    for study in studies:
        for note in study.notes:
            progress(Notice(f"{study.id}: {note.message}"))
        if study.problem:
            progress(Failure(study.problem, study.id))
        if study.rival_masks:
            names = " and ".join(path_of(mask).name for mask in study.rival_masks)
            progress(Notice(f"{study.id}: {names} could each be the lesion mask, so their cell lists each. Keep one."))
    return studies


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
