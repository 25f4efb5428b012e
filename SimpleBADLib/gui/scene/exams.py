"""Tells which patient and study each loaded volume belongs to, and which sequence it is."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

import slicer

from ...core import sequences
from ...core.errors import InputError
from ...core.sequence_kinds import SEQUENCE_KINDS
from ...core.series_choice import Verdict, choose
from ...core.sidecars import number_in, read_b_values, read_sidecar
from . import nodes, volume_series
from .dicom_database import iso_date
from .nodes import Volume

_SOURCE = "SimpleBAD.Source"
_RESULT = "SimpleBAD.Result"  # the folder of the result that a volume was opened with
_BIDS_FOLDERS = ("anat", "dwi")


@dataclass(frozen=True)
class Exam:
    """One imaging study. `patient` is empty where it is not known, and `key` too for a volume of unknown origin."""

    key: str
    title: str = field(compare=False)
    patient: str = field(default="", compare=False)
    date: str = field(default="", compare=False)
    item: int = field(default=0, compare=False)  # the study in the subject hierarchy, which DICOM loading creates


def exam_of(volume: Volume) -> Exam:
    tree, names = nodes.hierarchy(), slicer.vtkMRMLSubjectHierarchyConstants
    item = tree.GetItemByDataNode(volume)
    study = item and tree.GetItemAncestorAtLevel(item, names.GetDICOMLevelStudy())
    if not study:
        result = _noted(volume, _RESULT)
        return Exam(result, Path(result).name) if result else _exam_of_file(_source_of(volume))
    patient = tree.GetItemAncestorAtLevel(study, names.GetDICOMLevelPatient())
    date = iso_date(tree.GetItemAttribute(study, names.GetDICOMStudyDateAttributeName()))
    description = tree.GetItemAttribute(study, names.GetDICOMStudyDescriptionAttributeName()) or tree.GetItemName(study)
    title = ", ".join(filter(None, (patient and tree.GetItemName(patient), date, description)))
    return Exam(f"study {study}", title, f"patient {patient}" if patient else "", date, study)


def _source_of(volume: Volume) -> str:
    """The file that a volume first came from. It is noted, because saving a scene puts all patients in one folder."""
    if noted := _noted(volume, _SOURCE):
        return noted
    storage = volume.GetStorageNode()
    if not (storage and storage.GetFileName()):
        return ""
    source = Path(storage.GetFileName()).as_posix()
    note_source(volume, source)
    return source


def note_source(volume: Volume, source: str, study: Path | None = None) -> None:
    """The volumes that share the folder `study` count as one study, wherever their files lie."""
    tree = nodes.hierarchy()
    if item := tree.GetItemByDataNode(volume):
        for name, text in ((_SOURCE, source), (_RESULT, study and study.as_posix())):
            if text:
                tree.SetItemAttribute(item, name, text.encode().hex())  # a scene file cannot hold every character here


def _noted(volume: Volume, name: str) -> str:
    tree = nodes.hierarchy()
    item = tree.GetItemByDataNode(volume)
    return bytes.fromhex(tree.GetItemAttribute(item, name)).decode() if item else ""


@lru_cache(maxsize=256)  # every change of the display asks again
def _exam_of_file(source: str) -> Exam:
    if not source:
        return Exam("", "Volumes of unknown origin")
    path = Path(source)
    folder = path.parents[1] if path.parent.name in _BIDS_FOLDERS else path.parent
    entities = dict(re.findall(r"(?<![A-Za-z0-9])(sub|ses)-([A-Za-z0-9]+)", path.name))
    if "sub" in entities:
        name = " ".join(f"{key}-{value}" for key, value in entities.items())
        return Exam(f"{folder}/{name}", name, f"sub-{entities['sub']}")
    name = _leading_id(path.name)
    return Exam(f"{folder}/{name}", name or folder.name)


def _leading_id(file_name: str) -> str:
    """The `P01` of `P01_ax_T2.nii`. Digits alone are more likely a series number."""
    words = re.split(r"[_\-. ]+", sequences.without_suffix(file_name))
    leading = list(takewhile(lambda word: not sequences.recognise(word), words))
    if len(leading) == len(words) and not sequences.recognise(file_name):
        leading = leading[:-1]
    while leading and (not re.search(r"\d", leading[-1]) or re.search(r"(?i)[23]d", leading[-1])):
        leading.pop()
    return "_".join(leading) if re.search("[A-Za-z]", "".join(leading)) else ""


def loaded_exams() -> dict[Exam, list[Volume]]:
    found: dict[Exam, list[Volume]] = {}
    for volume in nodes.scans():
        found.setdefault(exam_of(volume), []).append(volume)
    return found


def exam_to_read(exams: Sequence[Exam]) -> Exam:
    """The exam loaded last, unless that is a prior of the same patient."""
    last = exams[-1]
    if not last.patient:
        return last
    return max((exam for exam in reversed(exams) if exam.patient == last.patient), key=lambda exam: exam.date)


def write_sidecar(volume: Volume, file: Path) -> None:
    """What its DICOM header, or the sidecars of its file, say of the patient's age, the scanner and the b-value."""
    source = Path(_source_of(volume))
    fields = volume_series.header_fields(volume) or (read_sidecar(source) if source.name else {})
    listed = read_b_values(source) if source.name else []
    stated = [
        volume_series.b_value_of(volume),
        listed[0] if len(listed) == 1 else None,
        number_in(fields, "DiffusionBValue"),
    ]
    b_value = next(filter(None, [*stated, *map(sequences.b_value_in, _names_of(volume))]), None)
    file.write_text(json.dumps({**fields, "DiffusionBValue": b_value}), encoding="utf-8")


def _names_of(volume: Volume) -> list[str]:
    return [volume.GetName(), volume_series.header_text(volume, "SeriesDescription"), Path(_source_of(volume)).name]


def verdicts(volumes: Sequence[Volume]) -> list[Verdict]:
    """For each volume of one exam, by the rules that the engine has for a folder."""
    study = [volume_series.series_of(volume, _names_of(volume), volumes) for volume in volumes]
    # Of equals, the one loaded last is chosen.
    return choose(study[::-1])[::-1]


def candidates(volumes: Sequence[Volume], wanted: Iterable[str]) -> dict[str, list[Volume]]:
    """For each wanted sequence, the volumes of one exam that may be it, the best last."""
    ranked = sorted(zip(volumes, verdicts(volumes), strict=True), key=lambda pair: pair[1].used)

    def named(sequence: str) -> list[Volume]:
        pattern = re.compile(rf"(?i)(?<![a-z0-9]){re.escape(sequence)}(?![a-z0-9])")
        return [volume for volume in volumes if any(map(pattern.search, _names_of(volume)))]

    return {
        sequence: [volume for volume, verdict in ranked if verdict.sequence == sequence]
        if sequence in SEQUENCE_KINDS
        else named(sequence)
        for sequence in wanted
    }


def is_one_study(exam: Exam, volumes: Sequence[Volume]) -> bool:
    """A folder that holds a sequence twice may hold two patients."""
    repeats = any(len(found) > 1 for found in candidates(volumes, SEQUENCE_KINDS).values())
    return bool(exam.item or (exam.key and not repeats))


def mixed_studies_warning(volumes: Iterable[Volume]) -> str | None:
    """Refuses volumes of two patients, and says why volumes may not be of one study."""
    exams = list(dict.fromkeys(map(exam_of, volumes)))
    titles = "\n".join(exam.title for exam in exams)
    if len({exam.patient for exam in exams if exam.patient}) > 1:
        raise InputError(f"These volumes belong to different patients:\n{titles}")
    return f"These volumes come from different studies:\n{titles}" if len(exams) > 1 else None
