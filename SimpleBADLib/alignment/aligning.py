"""From a loaded study to an aligned one. The voxels may overturn the choice of series that the headers led to."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from ..core.atomic import replacing_file
from ..core.errors import InputError, RegistrationError
from ..core.notices import NOTE, WARNING, Notice
from ..core.sequences import by_preference_as_reference
from ..io.sources import Source
from ..io.study import Study
from .aligned_study import AlignedStudy, LoadedStudy, load_study
from .contrast import are_after_contrast, enhancement
from .picture import registration_picture
from .refusals import refuse_impossible_rotations, refuse_two_people
from .registration import Alignment, register_beside, register_study

_OTHER_REFERENCES = 2
_ASSIGN = "To overrule that, use --assign NAME=T1 or NAME=T1ce."


def align(
    loaded: LoadedStudy, engine: str, device: torch.device, pictures: Path | None = None, same_patient: bool = False
) -> AlignedStudy:
    """Raises RegistrationError, with a picture in `pictures`, if no sequence can be aligned to the template."""
    loaded, alignment = _register_or_retry(loaded, engine, device)
    if not alignment.passed:
        raise _failure(loaded, alignment, engine, pictures)
    if loaded.start is None:
        refuse_impossible_rotations(loaded.scans, alignment)
    if loaded.unstated:
        study, in_doubt = named_by_contrast(loaded, alignment, device)
        if loaded.wanted and set(loaded.wanted).isdisjoint(study.images) and "T1ce" in study.images:
            raise InputError(f"{study.images['T1ce']} looks like a T1 after contrast, which the model lacks. {_ASSIGN}")
        if study.images != loaded.study.images or "T1" not in (loaded.wanted or ["T1"]):
            loaded = replace(load_study(study, loaded.wanted), contrast_in_doubt=in_doubt)
            return align(loaded, engine, device, pictures, same_patient)
        loaded = replace(loaded, study=study, unstated={}, contrast_in_doubt=in_doubt)
    if not same_patient:
        refuse_two_people(loaded.scans, alignment)
    return AlignedStudy(loaded, alignment, engine, device)


def _register_or_retry(loaded: LoadedStudy, engine: str, device: torch.device) -> tuple[LoadedStudy, Alignment]:
    """Where a series fails, its rivals take its place. Where the reference still fails, another sequence does."""
    alignment = register_study(loaded.scans, engine, device, loaded.start)
    tried = set()
    while failed := [name for name in alignment.quality if name not in alignment.passed and name not in tried]:
        tried.add(name := failed[0])
        for rival in loaded.study.rivals.get(name, []):
            with suppress(InputError):  # it cannot be read
                other = load_study(_with_rival(loaded.study, name, rival), loaded.wanted)
                if name in (retry := register_study(other.scans, engine, device, loaded.start)).passed:
                    loaded, alignment = replace(other, contrast_in_doubt=loaded.contrast_in_doubt), retry
                    break
        if not alignment.passed and loaded.start is None:  # a start is meant for one reference
            others = [other for other in by_preference_as_reference(loaded.scans) if other != name]
            retries = (register_study(loaded.scans, engine, device, None, one) for one in others[:_OTHER_REFERENCES])
            alignment = next((retry for retry in retries if retry.passed), alignment)
    return loaded, alignment


def _with_rival(study: Study, name: str, rival: Source) -> Study:
    text = f"The preferred {name} could not be aligned, so another series is used as {name}."
    notice = Notice("rival_used", WARNING, text, f"It is {rival}, in place of {study.images[name]}.")
    unstated = study.contrast_unstated
    if name == "T1":
        unstated = unstated[unstated.index(rival) :] if rival in unstated else []
    study = study.with_chosen({name: rival})
    return replace(study, notes=[*study.notes, notice], contrast_unstated=unstated)


def named_by_contrast(loaded: LoadedStudy, alignment: Alignment, device: torch.device) -> tuple[Study, bool]:
    """The study with T1 and T1ce chosen among its unstated T1s by what they show, and whether that is in doubt."""
    study, scores = replace(loaded.study, contrast_unstated=[]), {}
    for source, scan in loaded.unstated.items():
        if source == study.images["T1"]:
            transform = alignment.passed.get("T1")
        else:
            transform = register_beside(scan, loaded.scans, alignment, device)
        if transform is not None:
            scores[source] = enhancement(scan, transform)
    if not scores:
        return study, False
    verdicts, in_doubt = are_after_contrast(list(scores.values()))
    before, after = (
        next((source for source, verdict in zip(scores, verdicts, strict=True) if verdict == wanted), None)
        for wanted in (False, True)
    )
    if in_doubt and not before and "T1ce" not in (loaded.wanted or ["T1ce"]):
        before, after = after, None  # a doubt is no reason to leave it unexamined
    study = study.with_chosen({"T1": before, "T1ce": after})
    detail = "".join(f"{name} is {study.images[name]}. " for name in ("T1", "T1ce") if name in study.images) + _ASSIGN
    notices = []
    if in_doubt:
        text = "Neither headers nor images tell clearly whether the T1 is after contrast. Enhancement is not assessed."
        notices = [Notice("contrast_in_doubt", WARNING, text, detail)]
    elif after:
        text = "No header says that contrast was given. T1ce was told by its bright venous sinuses."
        notices = [Notice("contrast_from_image", NOTE, text, detail)]
    rivals = {name: rest for name, rest in study.rivals.items() if name != "T1"}  # they may be after contrast
    return replace(study, notes=[*study.notes, *notices], rivals=rivals), in_doubt


def _failure(loaded: LoadedStudy, alignment: Alignment, engine: str, pictures: Path | None) -> RegistrationError:
    name = alignment.reference
    picture = pictures and pictures / f"registration-failed-{loaded.content[:8]}-{engine}.png"
    if picture:
        caption = f"Failed registration of {name}. The outline is where the brain should be."
        with replacing_file(picture) as partial:
            registration_picture(loaded.scans[name], alignment.transforms[name], caption).save(partial)
    return RegistrationError(
        f"{name} ({loaded.scans[name].path}) cannot be aligned to the template: {alignment.quality[name].problem}. "
        + (f"See {picture}. " if picture else "")
        + "Leave this sequence out or, if it shows a whole head, give a starting transform with --start FILE or in a "
        "cohort table's 'start' column.",
        picture,
    )
