"""BIDS data sets: one study for each session, with what participants.tsv and the sessions' table say."""

import re
from pathlib import Path

from ...core.sequences import MASK, is_image_file, recognise
from ..sources import files_under, images_in, visible_entries
from ..study import HEALTHY, PATHOLOGICAL, as_id
from . import covariates
from .file_series import series_of_files
from .found import Found
from .table_files import read_rows

_COVARIATES = ("age", "sex", "scanner", "field_strength", "site")
_LESION = re.compile(r"(?i)lesion|tumou?r|label-L_|_msk\b|_roi\b")  # pipelines derive many other masks


def _folders(parent: Path, entity: str) -> list[Path]:
    return [entry for entry in visible_entries(parent) if entry.name.startswith(f"{entity}-") and entry.is_dir()]


def find_sessions(root: Path) -> list[Found]:
    """Of a data set, or of one subject or session in it. Empty for any other folder."""
    root = root.absolute()
    if root.name.startswith("ses-") and root.parent.name.startswith("sub-"):
        data_set, places = root.parents[1], [(root.parent, root)]
    else:
        data_set, subjects = (root.parent, [root]) if root.name.startswith("sub-") else (root, _folders(root, "sub"))
        places = [(subject, place) for subject in subjects for place in _folders(subject, "ses") or [subject]]
    if not any((place / "anat").is_dir() or (place / "dwi").is_dir() for _, place in places):
        return []
    participants, masks = _rows(data_set / "participants.tsv", "participant_id"), _derived_masks(data_set)
    found = []
    for subject, place in places:
        name = subject.name if place == subject else f"{subject.name}_{place.name}"
        if not (files := images_in(place)):
            continue
        series, stated = series_of_files(files + masks.get(name, []))
        listed = participants.get(subject.name.removeprefix("sub-"), {})
        listed = listed | _rows(subject / f"{subject.name}_sessions.tsv", "session_id").get(place.name[4:], {})
        # A participant has one age in that table, and each session's own is better.
        ages = {"age": stated["age"]} if "age" in stated and place != subject and "session_id" not in listed else {}
        stated |= {key: listed[key] for key in _COVARIATES if key in listed} | ages
        label = listed.get("label", "").lower()
        known = label if label in (HEALTHY, PATHOLOGICAL) else None
        found.append(Found(place, series, stated, as_id(name), as_id(subject.name), known))
    return found


def _rows(table: Path, key: str) -> dict[str, dict[str, str]]:
    if not table.is_file():
        return {}
    listed = read_rows(table, (key,))
    names = [covariates.covariate_name(title) for title in listed.header]
    cells = [covariates.tidy(dict(zip(names, row, strict=False))) for _, row in listed.rows]
    return {re.sub("^(sub|ses)-", "", row[key]): row for row in cells if key in row}


def _derived_masks(data_set: Path) -> dict[str, list[Path]]:
    masks: dict[str, list[Path]] = {}
    for file in files_under(data_set / "derivatives") if (data_set / "derivatives").is_dir() else ():
        session = re.match(r"sub-[^\W_]+(_ses-[^\W_]+)?", file.name)
        elsewhere = re.search(r"_space-(?!orig|T1w|T2w|FLAIR|dwi)", file.name)  # resampled to some template
        if (
            session
            and not elsewhere
            and is_image_file(file.name)
            and _LESION.search(file.name)
            and recognise(file.name) == MASK
        ):
            masks.setdefault(session[0], []).append(file)
    return masks
