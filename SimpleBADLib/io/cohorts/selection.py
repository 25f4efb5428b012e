"""What an INPUT argument stands for: one study or a cohort."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.notices import NOTE, Notice
from ...core.options import PathLike
from ...core.progress import Listener, ignore
from ...core.sequences import MASK, canonical_name, is_image_file
from ...core.series_choice import CONTRAST_UNSTATED, Assignments
from ..sources import ImageLike, Source, as_path, as_source, is_dicom, is_image, source_exists, split_source
from ..study import Selection, Study, as_id, folder_key, is_valid_id, require_within_limit
from .file_series import covariates_of_files, series_of_files
from .folders import read_folder
from .found import Found, listing, reassigned, selection_of, with_images
from .tables import read_table

__all__ = ["Input", "PathLike", "as_path", "select"]

Input = PathLike | Study | Mapping[str, ImageLike] | Iterable[Any]  # paths, studies, or a DataFrame


def select(
    source: Input, start: PathLike | None = None, listener: Listener = ignore, assign: Assignments = ()
) -> Selection:
    """Takes a table, a folder, image files, `NAME=SOURCE` texts, a mapping from sequence to image, a `Study`,
    a list of them or a DataFrame.
    """
    selection = _select(source, assign if isinstance(assign, str | Mapping) else list(assign), listener)
    for note in selection.notes:
        listener(Notice("input_read", NOTE, "", note))
    if start is None:
        return selection
    if selection.is_cohort:
        raise InputError("A starting transform fits one study. For a cohort, put it in the table's 'start' column.")
    return replace(selection, studies=[replace(selection.studies[0], start=as_path(start))])


def _select(source: Input, assign: Assignments, listener: Listener) -> Selection:
    if isinstance(source, Study):
        return replace(_given_studies([source], assign), is_cohort=False)
    if isinstance(source, Mapping):
        return _one_study(source.items(), [], assign)
    if hasattr(source, "itertuples"):
        return read_table(source, assign, listener)
    items: list[Any] = (
        list(source) if isinstance(source, Iterable) and not (isinstance(source, str) or is_image(source)) else [source]
    )
    if items and all(isinstance(item, Study) for item in items):
        return _given_studies(items, assign)
    named, unnamed = [], []
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise InputError(f'A {type(item).__name__} does not tell its sequence. Name each, as in {{"T1": image}}.')
        name, equals, path = os.fspath(item).partition("=")
        if equals and "#" not in name and not source_exists(as_path(item)):
            named.append((name, path))
        else:
            unnamed.append(as_path(item))
    _require_existing(unnamed)
    if len(unnamed) == 1 and not named:
        place, selector = split_source(unnamed[0])
        if place.is_dir() and not selector:
            return read_folder(place, assign, listener)
        if not (selector or is_image_file(place.name) or is_dicom(place)):
            return read_table(place, assign, listener)
    return _one_study(named, unnamed, assign)


def _require_existing(sources: Iterable[Source]) -> None:
    for source in sources:
        if isinstance(source, Path) and not source_exists(source):
            raise InputError(f"{split_source(source)[0]} does not exist.")


def _role(name: str) -> str:
    return MASK if name.lower() == MASK else canonical_name(name)


def _given_studies(studies: list[Study], assign: Assignments) -> Selection:
    require_within_limit(len(studies), "The list")
    counts = Counter(folder_key(study.id) for study in studies)
    for study in studies:
        if not is_valid_id(study.id) or counts[folder_key(study.id)] > 1:
            raise InputError(f"The id {study.id!r} is empty, cannot name a folder, or is that of several studies.")
    studies = [with_images(study, [(_role(name), image) for name, image in study.images.items()]) for study in studies]
    return Selection(reassigned(studies, assign), True, "The list of studies" if studies[1:] else studies[0].id)


def _one_study(named: Iterable[tuple[str, ImageLike]], unnamed: list[Path], assign: Assignments) -> Selection:
    sources = [(name, as_source(image, name)) for name, image in named if image is not None]
    _require_existing(source for _, source in sources)
    pairs = [(_role(name), source) for name, source in sources if name != CONTRAST_UNSTATED]
    paths = [source for name, source in pairs if name != MASK and isinstance(source, Path)]
    study_id = as_id(next((path.absolute().parent.name for path in paths + unnamed), ""))
    selection = _recognised(study_id, unnamed, assign) if unnamed else Selection([Study(study_id, {})], False, "")
    (study,) = selection.studies
    study = replace(study, covariates=_stated_covariates(paths) | study.covariates, problem="")
    studies = reassigned([with_images(study, [*pairs, *study.images.items()])], () if unnamed else assign)
    if not studies[0].images:
        raise InputError("No scan was given.")
    if unstated := [source for name, source in sources if name == CONTRAST_UNSTATED]:
        studies = [replace(studies[0], contrast_unstated=unstated)]
    return replace(selection, studies=studies, source=", ".join(map(str, studies[0].images.values())))


def _stated_covariates(sources: list[Path]) -> dict[str, str]:
    places = {source: split_source(source)[0] for source in sources}
    stated = covariates_of_files([place for place in places.values() if is_image_file(place.name)])
    if dicom := [source for source, place in places.items() if not is_image_file(place.name)]:
        from ..dicom.folders import studies_at

        stated |= next((found.covariates for found in studies_at(dicom)), {})
    return stated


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
