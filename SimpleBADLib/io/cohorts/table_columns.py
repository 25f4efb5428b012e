"""What each column of a cohort table is."""

import difflib
from collections import Counter
from dataclasses import dataclass

from ...core.errors import InputError
from ...core.sequence_kinds import SEQUENCE_KINDS
from ...core.sequences import MASK, canonical_name, is_anatomy_mask, is_image_file, recognise
from ...core.series_choice import CONTRAST_UNSTATED
from ..sources import MemoryImage, is_dicom, source_exists, split_source, visible_entries
from .covariates import covariate_name
from .table_files import Table, title_key

ID_TITLES = ("id", "study_id", "case_id", "participant_id", "subject_id", "patient_id")  # the first that is there
FOLDER, PRIOR = "folder", "prior"

_FIXED = (MASK, "mask_on", "label", "start", "subject", FOLDER, PRIOR, CONTRAST_UNSTATED)
_SUBJECT_TITLES = ID_TITLES[3:]
_SAMPLED_CELLS = 20  # of a column, that are looked up on the disk
_ALIKE_SEQUENCE, _ALIKE_TITLE = 0.75, 0.8  # difflib's ratio from which a name is taken for a misspelling


@dataclass(frozen=True)
class Column:
    name: str  # empty for one that is not used
    is_sequence: bool = False


def columns_of(table: Table) -> list[Column]:
    header, rows = table.header, table.rows
    keys = list(map(title_key, header))
    id_title = next(title for title in ID_TITLES if title in keys)
    subject_title = next((t for t in ("subject", *_SUBJECT_TITLES) if t in keys and t != id_title), "subject")
    renamed = {id_title: "id", subject_title: "subject", "prior_id": PRIOR} | {name: name for name in _FIXED}
    columns = [
        Column(renamed[key]) if key in renamed else _column(table, title, [row[index] for _, row in rows if row[index]])
        for index, (title, key) in enumerate(zip(header, keys, strict=True))
    ]
    for name, count in Counter(column.name.lower() for column in columns if column.name).items():
        if count > 1:
            raise InputError(f"{table.name} has {count} columns for {name!r}.")
    present = {column.name for column in columns}
    for title, column in zip(header, columns, strict=True):
        if meant := _misspelling_of(column, present):
            raise InputError(f"{table.name} has a column {title!r}. Correct it to {meant!r}, or name it less alike.")
    return columns


def _column(table: Table, title: str, cells: list[str]) -> Column:
    sample = cells[:_SAMPLED_CELLS]
    of_images = any(is_image_file(cell.strip('"')) for cell in cells) or any(_is_source(cell, table) for cell in sample)
    known = [sequence for sequence in SEQUENCE_KINDS if title_key(sequence) == title_key(title)]
    if not of_images and not (recognise(title) and any(source_exists(table.source_in(cell)) for cell in sample)):
        return Column(known[0], True) if known else Column(covariate_name(title))
    if not title:
        raise InputError(f"{table.name} has a column of images without a name, which holds {cells[0]}.")
    if is_anatomy_mask(title):
        return Column("")
    if recognise(title) == MASK:
        return Column(MASK)
    try:
        return Column(canonical_name(title), True)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None


def _is_source(cell: str, table: Table) -> bool:
    if isinstance(source := table.source_in(cell), MemoryImage):
        return True
    place, selector = split_source(source)
    if selector or not source_exists(place):
        return bool(selector)
    nested = "/" in cell or "\\" in cell  # a bare name is more likely a fact that some folder is named after
    return any(map(is_dicom, visible_entries(place))) if place.is_dir() and nested else is_dicom(place)


def _misspelling_of(column: Column, present: set[str]) -> str | None:
    """A misspelt mask or label would have lesions learned as normal, and a misspelt sequence would be another one."""
    name = column.name.lower()
    if column.name in (*_FIXED, *SEQUENCE_KINDS) or (column.is_sequence and recognise(name)):
        return None
    meanings = (
        (MASK, *SEQUENCE_KINDS) if column.is_sequence else ("label", "subject", "mask_on", PRIOR, "age", "FLAIR", MASK)
    )
    for meant in meanings:
        if meant not in present or meant == MASK:
            short, alike = len(meant) < 4, difflib.SequenceMatcher(None, name, meant.lower()).ratio()
            same_letters = name != meant and set(name) == set(meant.lower()) and len(name) <= len(meant) + 1
            if same_letters or (not short and alike >= (_ALIKE_SEQUENCE if column.is_sequence else _ALIKE_TITLE)):
                return meant
    return None
