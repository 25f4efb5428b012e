"""The earlier exams that a study may be compared with, in the scene and in Slicer's DICOM database."""

from dataclasses import dataclass

from ...core.sequence_kinds import SEQUENCE_KINDS
from . import dicom_database, exams, volume_series
from .exams import Exam
from .nodes import Volume


@dataclass(frozen=True)
class Prior:
    """It has either volumes or sources."""

    title: str
    volumes: dict[str, Volume]  # by sequence
    sources: list[str]  # its folders in the database, as the worker takes them
    contrast_unstated: bool = False  # its T1's voxels must tell whether it is after contrast


def priors_of(current: Exam) -> dict[str, Prior]:
    """By a key that lasts, the latest first. No exam that is known to be another patient's, or later, is among them."""
    loaded = exams.loaded_exams()
    studies = {
        exam: dicom_database.study_of(volume_series.header_text(own[0], "SeriesInstanceUID"))
        for exam, own in loaded.items()
    }
    found = [
        (exam.date, exam.key, prior)
        for exam, volumes in loaded.items()
        if exam != current and _may_precede(exam, current) and (prior := _in_scene(exam, volumes)).volumes
    ]
    for study, (date, title) in dicom_database.earlier_studies(studies.get(current, "")).items():
        if study not in studies.values():
            found.append((date, study, Prior(f"{title} (DICOM database)", {}, dicom_database.sources_of(study))))
    return {key: prior for _, key, prior in sorted(found, key=lambda entry: entry[0], reverse=True)}


def _may_precede(exam: Exam, current: Exam) -> bool:
    if exam.patient and current.patient and exam.patient != current.patient:
        return False
    return bool(exam.key) and not (exam.date and current.date and exam.date > current.date)


def _in_scene(exam: Exam, volumes: list[Volume]) -> Prior:
    """Of a folder that holds a sequence twice, none is chosen: it may hold two patients."""
    if not exams.is_one_study(exam, volumes):
        return Prior(exam.title, {}, [])
    chosen = {name: found[-1] for name, found in exams.candidates(volumes, SEQUENCE_KINDS).items() if found}
    verdicts = dict(zip(volumes, exams.verdicts(volumes), strict=True))
    return Prior(exam.title, chosen, [], "T1" in chosen and bool(verdicts[chosen["T1"]].contrast_unstated))
