"""Studies found in folders: image files by their folder and names, DICOM by its headers."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...core.errors import InputError
from ...core.progress import Listener, ignore
from ...core.sequences import MASK, is_image_file
from ...core.series import identify
from ...core.series_choice import Assignments
from ...core.study_record import EXAMINED_FILE
from ..exam_facts import short_hash
from ..sources import images_in, is_dicom, is_part_of_a_study, visible_entries
from ..study import Selection, as_id, folder_key, require_within_limit
from .bids import find_sessions
from .file_series import series_of_files
from .found import Found, link_subjects, listing, selection_of

_VISIT = re.compile(r"(?i)(ses|session|visit|tp|time ?point|week|month|follow.?up)[\W_]*\d*|baseline|\d{4}-?\d\d-?\d\d")
_ID_STEM = 40  # letters that are kept before a hash
_ARCHIVES = (".zip", ".7z", ".tar", ".tgz", ".tar.gz", ".rar", ".iso")


@dataclass
class _Contents:
    studies: list[Found] = field(default_factory=list)  # folders whose image files hold a sequence
    unnamed: list[Found] = field(default_factory=list)  # those whose image files do not
    other_files: list[Path] = field(default_factory=list)


def read_folder(folder: Path, assign: Assignments = (), listener: Listener = ignore) -> Selection:
    """One study if the folder is or holds one study's scans, or else a cohort."""
    found, notes = find_in(folder, listener)
    single = len(found) == 1 and bool(found[0].uid or found[0].place.resolve() == folder.resolve())
    selection = selection_of(found, not single, str(folder), assign)
    return replace(selection, notes=selection.notes + notes)


def find_in(folder: Path, listener: Listener = ignore) -> tuple[list[Found], list[str]]:
    """The studies with their ids, and notes on what was not looked at."""
    root = Path(os.path.abspath(folder))  # noqa: PTH100, as links keep their names
    if sessions := find_sessions(root):
        return sessions, _notes(root, sessions, "sub-")
    at_root, inner = _files_study(root), dict[Path, _Contents]()
    for entry in visible_entries(root):
        if entry.is_dir() and not is_part_of_a_study(entry):
            _walk(entry, inner.setdefault(entry, _Contents()), {root.resolve()})
    studies = [study for contents in inner.values() for study in contents.studies]
    require_within_limit(len(studies), folder)
    groups = [[entry for entry in visible_entries(root) if entry.is_file()], *(c.other_files for c in inner.values())]
    groups = [files for files in groups if any(map(is_dicom, files))]
    if at_root and _has_sequence(at_root):
        if sum(study.place.parent == root for study in studies) > 1:
            raise InputError(f"{folder} holds both scans and folders of scans. Move one kind out, or use a table.")
        at_root.id = as_id(root.name)
        return [at_root], [f"{folder} holds image files, so the DICOM files in it are not used."] if groups else []
    dicom = []
    if groups:
        from ..dicom.folders import find_studies

        dicom = find_studies(root, groups, listener)
    unnamed = [study for contents in inner.values() for study in contents.unnamed]
    found = _with_loose_files([*studies, *dicom], [*unnamed, *([at_root] if at_root else [])], root)
    if not found:
        packed = [entry.name for entry in visible_entries(root) if entry.name.lower().endswith(_ARCHIVES)]
        advice = f" Unpack {listing(packed)} first." if packed else ""
        raise InputError(f"{folder} and its subfolders hold no DICOM image, NIfTI, NRRD or MetaImage file.{advice}")
    found.sort(key=lambda study: study.place)
    _name(found, root)
    link_subjects(found)
    return found, _notes(root, found)


def _files_study(folder: Path) -> Found | None:
    files = images_in(folder)
    return Found(folder, *series_of_files(files)) if files else None


def _has_sequence(found: Found) -> bool:
    return any(identity.sequence not in (None, MASK) for identity in identify(found.series))


def _walk(folder: Path, contents: _Contents, above: set[Path]) -> None:
    """What lies below a study of image files is its own business, and a result of `detect` is no study."""
    if folder.resolve() in above or not os.access(folder, os.R_OK) or (folder / EXAMINED_FILE).exists():
        return
    found = _files_study(folder)
    if found and _has_sequence(found):
        contents.studies.append(found)
        return
    contents.unnamed += [found] if found else []
    for entry in visible_entries(folder):
        if not entry.is_dir():
            contents.other_files += [] if is_image_file(entry.name) else [entry]
        elif not is_part_of_a_study(entry):
            _walk(entry, contents, above | {folder.resolve()})


def _exclusive_folders(found: list[Found], root: Path) -> list[Path | None]:
    """For each study, the widest folder that holds no other."""
    counts = Counter(folder for study in found for folder in (study.place, *study.place.parents))
    chains = [[f for f in (*reversed(study.place.parents), study.place) if f.is_relative_to(root)] for study in found]
    return [next((folder for folder in chain if counts[folder] == 1), None) for chain in chains]


def _with_loose_files(found: list[Found], unnamed: list[Found], root: Path) -> list[Found]:
    """Image files in a DICOM study's own folder, such as its mask, belong to it. Others are studies to be named."""
    owners = {folder: study for folder, study in zip(_exclusive_folders(found, root), found, strict=True) if study.uid}
    for loose in unnamed:
        owner = next((owners[folder] for folder in (loose.place, *loose.place.parents) if folder in owners), None)
        if owner:
            owner.series += loose.series
        elif loose.place != root or not found:
            found = [*found, loose]
    return found


def _name(found: list[Found], root: Path) -> None:
    """Ids come from folders' names. Studies that share a folder are told apart by a hash of their UID."""
    for study, widest in zip(found, _exclusive_folders(found, root), strict=True):
        parts = (widest or study.place).relative_to(root).parts
        named_after_it = any(series.source.name.startswith(study.place.name) for series in study.series)
        if not study.uid and named_after_it and not _VISIT.fullmatch(study.place.name):
            parts = (study.place.name,)  # the folders above only group the studies
        elif not study.uid and widest == root and study.place != root:
            parts = study.place.relative_to(root).parts[:1]
        shared = [f"study-{study.uid}"] if widest is None and study.uid else []
        study.id = as_id("_".join([*parts, *shared]) or root.name)
        if len(parts) > 1 and _VISIT.fullmatch(parts[-1]):
            study.subject = as_id("_".join(parts[:-1]))
    counts = Counter(folder_key(study.id) for study in found)
    for study in found:
        if counts[folder_key(study.id)] > 1:
            study.id = as_id(f"{study.id[:_ID_STEM]}-{short_hash(study.place.relative_to(root).as_posix(), study.uid)}")


def _notes(root: Path, found: list[Found], prefix: str = "") -> list[str]:
    used = {folder for study in found for series in study.series for folder in series.source.parents}
    folders = [entry for entry in visible_entries(root) if entry.is_dir() and entry.name.startswith(prefix)]
    empty = [folder.name for folder in folders if folder not in used]
    return [f"Not taken for studies, as they hold no scans: {listing(empty)}."] if empty and len(found) > 1 else []
