"""What an INPUT argument stands for: one study or a cohort."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.errors import InputError
from ...core.progress import Listener, Notice, ignore
from ...core.sequences import MASK, canonical_name, in_standard_order, is_image_file
from ...core.series_choice import Assignments
from ..sources import is_dicom, source_exists, split_source
from ..study import Selection, Study, as_id
from .file_series import series_of_files
from .folders import read_folder
from .found import Found, listing, selection_of
from .tables import read_table

PathLike = str | os.PathLike[str]
Input = PathLike | Sequence[PathLike] | Mapping[str, PathLike]


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def select(
    source: Input, start: PathLike | None = None, listener: Listener = ignore, assign: Assignments = ()
) -> Selection:
    """Takes a table, a folder, image files, `NAME=SOURCE` texts, or a mapping from sequence to source."""
    selection = _select(source, assign if isinstance(assign, str | Mapping) else list(assign), listener)
    for note in selection.notes:
        listener(Notice(note))
    if start is None:
        return selection
    if selection.is_cohort:
        raise InputError("A starting transform fits one study. For a cohort, put it in the table's 'start' column.")
    return replace(selection, studies=[replace(selection.studies[0], start=as_path(start))])


def _select(source: Input, assign: Assignments, listener: Listener) -> Selection:
    if isinstance(source, Mapping):
        return _one_study([(name, _existing(path)) for name, path in source.items()], [], assign)
    named, unnamed = [], []
    for item in [source] if isinstance(source, str | os.PathLike) else source:
        name, equals, path = os.fspath(item).partition("=")
        if equals and "#" not in name and not source_exists(as_path(item)):
            named.append((name, _existing(path)))
        else:
            unnamed.append(_existing(item))
    if len(unnamed) == 1 and not named:
        place, selector = split_source(unnamed[0])
        if place.is_dir() and not selector:
            return read_folder(place, assign, listener)
        if not (selector or is_image_file(place.name) or is_dicom(place)):
            return read_table(place, assign, listener)
    return _one_study(named, unnamed, assign)


def _existing(path: PathLike) -> Path:
    found = as_path(path)
    if not source_exists(found):
        raise InputError(f"{split_source(found)[0]} does not exist.")
    return found


def _one_study(named: list[tuple[str, Path]], unnamed: list[Path], assign: Assignments) -> Selection:
    pairs = [(MASK if name.lower() == MASK else canonical_name(name), path) for name, path in named]
    sources = [path for name, path in pairs if name != MASK] + unnamed
    name = sources[0].absolute().parent.name if sources else ""
    study, notes, verdicts = Study(as_id(name), {}), [], {}
    if unnamed:
        recognised = _recognised(study.id, unnamed, assign)
        (study,), notes, verdicts = recognised.studies, recognised.notes, recognised.verdicts
        pairs += [*study.images.items(), *([(MASK, study.mask)] if study.mask else [])]
    files: dict[str, Path] = {}
    for name, path in pairs:
        if files.setdefault(name, path) is not path:
            raise InputError(f"{files[name]} and {path} are both given as {name}.")
    mask = files.pop(MASK, None)
    study = replace(study, images={name: files[name] for name in in_standard_order(files)}, mask=mask, problem="")
    if not files:
        raise InputError("No scan was given.")
    return Selection([study], False, ", ".join(map(str, files.values())), notes, verdicts)


def _recognised(study_id: str, sources: list[Path], assign: Assignments) -> Selection:
    """Image files that are given one by one must all be told. Among DICOM series, one is chosen as in a folder."""
    files = [source for source in sources if is_image_file(source.name) and source.is_file()]
    found = Found(sources[0].absolute().parent, *series_of_files(files), study_id)
    if others := [source for source in sources if source not in files]:
        from ..dicom.folders import studies_at

        if len(dicom := studies_at(others)) != 1:
            raise InputError(
                f"{listing(map(str, others), 3)}: {len(dicom)} DICOM studies were found, and several inputs must be "
                "one study. For a cohort, give the folder above them or a table."
            )
        found.series, found.covariates = dicom[0].series + found.series, dicom[0].covariates
    selection = selection_of([found], False, "", assign)
    (study,) = selection.studies
    if study.ambiguous or others:
        study.require_usable()
    study.lesion_mask()
    for verdict in selection.verdicts[study_id]:
        if verdict.series.source in files and verdict.sequence is None:
            raise InputError(f"{verdict.series.source} is not used, as {verdict.remark}. Name it, as in T1=FILE.")
    return selection
