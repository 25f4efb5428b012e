"""Studies in Slicer's DICOM database, as a cohort table that names their folders."""

import csv
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

import slicer

from ...core.errors import InputError


def iso_date(dicom_date: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", dicom_date)


def studies() -> dict[str, str]:
    """Titles by study UID."""
    database = getattr(slicer, "dicomDatabase", None)
    if not (database and database.isOpen):
        raise InputError("Slicer has no DICOM database yet. Import studies in its DICOM module first.")
    found = {}
    for patient in database.patients():
        for study in database.studiesForPatient(patient):
            date = iso_date(database.fieldForStudy("StudyDate", study))
            parts = (database.nameForPatient(patient), date, database.descriptionForStudy(study))
            found[study] = ", ".join(filter(None, parts))
    return dict(sorted(found.items(), key=lambda entry: entry[1]))


def study_of(series: str) -> str:
    """Both are UIDs. Empty for a series that is not in the database."""
    database = getattr(slicer, "dicomDatabase", None)
    return database.studyForSeries(series) if series and database and getattr(database, "isOpen", False) else ""


def earlier_studies(study: str) -> dict[str, tuple[str, str]]:
    """By UID, the date and the title of its patient's other studies that are not later."""
    if not study:
        return {}
    database = slicer.dicomDatabase
    others = database.studiesForPatient(database.patientForStudy(study))
    dates = {other: iso_date(database.fieldForStudy("StudyDate", other)) for other in others}
    return {
        other: (date, ", ".join(filter(None, (date, database.descriptionForStudy(other)))))
        for other, date in dates.items()
        if other != study and not (dates.get(study) and date > dates[study])
    }


def id_of(study: str) -> str:
    """It names folders and table rows, so it says nothing of the patient."""
    return f"study-{hashlib.sha256(study.encode()).hexdigest()[:10]}"


def write_cohort(labels: Mapping[str, str], table: Path) -> Path:
    """For study UIDs, each with its label or none. The files stay where they are."""
    with table.open("w", encoding="utf-8", newline="") as file:
        rows = [(id_of(study), label, "|".join(sources_of(study))) for study, label in labels.items()]
        csv.writer(file).writerows([("id", "label", "folder"), *rows])
    return table


def sources_of(study: str) -> list[str]:
    """A linked folder may hold other studies too, so each source names the study."""
    database, folders = slicer.dicomDatabase, set()
    for series in database.seriesForStudy(study):
        if parents := {Path(file).parent for file in database.filesForSeries(series) if file}:
            folders.add(Path(os.path.commonpath(parents)))
    return [(folder / f"#study={study}").as_posix() for folder in sorted(folders)]
