"""Cohort tables."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.atomic import refuse_existing
from ...core.errors import InputError
from ...core.progress import Listener, ignore, tracked
from ...core.sequences import MASK, in_standard_order
from ...core.series_choice import CONTRAST_UNSTATED, Assignments
from ..sources import MemoryImage, Source, path_of, source_exists, split_source
from ..study import HEALTHY, PATHOLOGICAL, Selection, Study, folder_key, is_valid_id, require_within_limit
from . import covariates
from .folders import find_in
from .found import Found, describe_rivals, link_subjects, reassigned, selection_of
from .table_columns import FOLDER, ID_TITLES, PRIOR, columns_of
from .table_files import Table, as_text_cell, read_rows, table_of_frame, write_rows

__all__ = ["as_text_cell", "read_table", "write_table"]


def read_table(source: Any, assign: Assignments = (), listener: Listener = ignore) -> Selection:
    """From a file or a pandas DataFrame."""
    table = read_rows(source, ID_TITLES) if isinstance(source, Path) else table_of_frame(source, ID_TITLES)
    rows = [(line, cells) for line, cells in table.rows if cells != table.header]  # two tables, one below the other
    require_within_limit(len(rows), table.name)
    for line, cells in rows:
        if any(cells[len(table.header) :]):
            raise InputError(f"{table.name}, line {line}: there are more cells than the header has columns.")
        cells.extend([""] * (len(table.header) - len(cells)))
    columns = columns_of(replace(table, rows=rows))
    sequences = in_standard_order(column.name for column in columns if column.is_sequence)
    if not rows or not (sequences or any(column.name == FOLDER for column in columns)):
        raise InputError(
            f"{table.name} lists no {f'images: it needs a column per sequence, or {FOLDER!r}' if rows else 'studies'}."
        )

    studies, folders, priors, first_line = [], [], [], dict[str, int]()
    for line, cells in rows:
        row = {column.name: cell for column, cell in zip(columns, cells, strict=False) if column.name and cell}
        folders.append(row.pop(FOLDER, ""))
        priors.append(row.pop(PRIOR, ""))
        study = _study(row, sequences, table, line)
        if (first := first_line.setdefault(folder_key(study.id), line)) != line:
            raise InputError(f"{table.name}: lines {first} and {line} have the same id, {study.id}.")
        studies.append(study)
    if sequences:
        selection = Selection(reassigned(studies, assign), True, table.name)
    else:
        selection = _from_folders(list(zip(studies, folders, strict=True)), table, assign, listener)
    return replace(selection, studies=_with_priors(selection.studies, priors, table))


def _with_priors(studies: list[Study], names: list[str], table: Table) -> list[Study]:
    """A study that names no subject gets that of its prior, in whatever order the rows stand."""
    by_key, priors = {folder_key(study.id): study for study in studies}, dict[str, Study]()
    for study, name in zip(studies, names, strict=True):
        if covariates.is_unknown(name):
            continue
        # pandas writes 7 as 7.0 in a column that has empty cells.
        prior = by_key.get(folder_key(name)) or by_key.get(name.removesuffix(".0"))
        if prior is None or prior.id == study.id:
            raise InputError(f"{table.name}: the prior of {study.id}, {name!r}, is not the id of another row.")
        priors[study.id] = prior

    def with_subject(study: Study) -> Study:
        exams = [study]  # the latest first
        while earlier := priors.get(exams[-1].id):
            if earlier in exams:
                raise InputError(f"{table.name}: the priors of {study.id} lead in a circle. Each must be earlier.")
            exams.append(earlier)
        return replace(study, subject=next((exam for exam in exams if exam.subject != exam.id), exams[-1]).subject)

    return [
        replace(with_subject(study), prior=with_subject(priors[study.id])) if study.id in priors else study
        for study in studies
    ]


def _study(row: dict[str, str], sequences: list[str], table: Table, line: int) -> Study:
    place = f"{table.name}, line {line}"
    study_id, label, subject = row.pop("id", ""), row.pop("label", "").lower(), row.pop("subject", "")
    if not is_valid_id(study_id):
        raise InputError(f"{place}: the id {study_id!r} is empty or cannot name a folder.")
    if label not in (HEALTHY, PATHOLOGICAL) and not covariates.is_unknown(label):
        raise InputError(f"{place}: the label {label!r} is neither {HEALTHY} nor {PATHOLOGICAL}.")
    cells = {name: row.pop(name) for name in (*sequences, MASK, "start", CONTRAST_UNSTATED) if name in row}
    listed = {name: paths for name, cell in cells.items() if (paths := _paths_in(cell, table))}
    masks, starts, unstated = (listed.pop(name, []) for name in (MASK, "start", CONTRAST_UNSTATED))
    rivals = {name: paths for name, paths in listed.items() if len(paths) > 1}
    problem = (
        f"{place}: {describe_rivals(rivals)}. Keep one." if rivals else "" if listed else f"{place} lists no image."
    )
    return Study(
        study_id,
        {name: paths[0] for name, paths in listed.items() if name not in rivals},
        masks[0] if len(masks) == 1 else None,
        None if covariates.is_unknown(label) else label,
        covariates.tidy(row),
        path_of(starts[0]) if starts else None,
        problem,
        rival_masks=masks if len(masks) > 1 else [],
        ambiguous=rivals,
        subject="" if covariates.is_unknown(subject) else subject,
        contrast_unstated=unstated,
    )


def _paths_in(cell: str, table: Table) -> list[Source]:
    parts = [cell] if "|" in cell and source_exists(table.source_in(cell)) else cell.split("|")
    return [table.source_in(part.strip()) for part in parts if not covariates.is_unknown(part.strip())]


def _from_folders(rows: list[tuple[Study, str]], table: Table, assign: Assignments, listener: Listener) -> Selection:
    """Each row's sequences are recognised in its folder. What the row states comes before what the files do."""
    cohort, failed = [], {}
    for row, cell in tracked(rows, "Finding sequences", listener):
        try:
            found = _one_study_in(cell, table, row.id)
        except InputError as error:
            failed[row.id] = replace(row, problem=str(error))
            continue
        stated = found.covariates | row.covariates
        found.id, found.subject, found.start, found.covariates = row.id, row.subject, row.start, stated
        found.patient = found.patient if row.subject == row.id else ""
        found.label, found.masks = row.label or found.label, [row.mask] if row.mask else row.rival_masks
        cohort.append(found)
    link_subjects(cohort)
    selection = selection_of(cohort, True, table.name, assign)
    studies = {study.id: study for study in selection.studies} | failed
    return replace(selection, studies=[studies[row.id] for row, _ in rows])


def _one_study_in(cell: str, table: Table, study_id: str) -> Found:
    places = list(map(path_of, _paths_in(cell, table)))
    if missing := [split_source(place)[0] for place in places if not source_exists(place)]:
        raise InputError(f"{missing[0]} does not exist.")
    if len(places) == 1 and places[0].is_dir():
        found, _ = find_in(places[0])
    else:
        from ..dicom.folders import studies_at

        found = studies_at(places)
    if len(found) != 1:
        raise InputError(
            f"{table.name}: the folder of {study_id} ({cell or 'none'}) holds {len(found)} studies, not one."
        )
    return found[0]


def write_table(studies: list[Study], table: Path) -> None:
    refuse_existing(table)
    folder = table.resolve().parent

    def cell(path: Source | None, rivals: Sequence[Source] = ()) -> str:
        if path is None:
            return " | ".join(map(cell, rivals))
        if isinstance(path, MemoryImage):
            raise InputError(f"{path} cannot be listed in {table}. Save the image first.")
        path = path.parent.resolve() / path.name
        return Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()

    sequences = in_standard_order(name for study in studies for name in (*study.images, *study.ambiguous))
    linked = any(study.subject != study.id for study in studies)
    rows = [
        {"id": study.id, "label": study.label or ""}
        | {name: cell(study.images.get(name), study.ambiguous.get(name, ())) for name in sequences}
        | {MASK: cell(study.mask, study.rival_masks)}
        | ({"start": cell(study.start)} if study.start else {})
        | ({"subject": study.subject} if linked else {})
        | ({PRIOR: study.prior.id} if study.prior else {})
        | study.covariates
        | ({CONTRAST_UNSTATED: cell(None, study.contrast_unstated)} if study.contrast_unstated else {})
        for study in studies
    ]
    titles = list(dict.fromkeys(title for row in rows for title in row))
    write_rows(table, [titles, *([row.get(title, "") for title in titles] for row in rows)])
