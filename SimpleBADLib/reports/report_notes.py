"""What a study's report says of the model, and its warnings without what could name the patient."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..core.finding_text import NO_MODEL
from ..core.model_card import ModelCard
from ..core.review import ReportNotes
from ..core.study_record import STUDY_FILE, StudyRecord
from ..io.sources import path_of
from ..io.study import Study

_WITHHELD = f"There is a note on the input, which is left out as it may name the patient. See {STUDY_FILE}."
# A path, a file name, quoted text, a date, or a long number.
_TELLTALE = re.compile(r"""[/\\#_^"“]|(?<!\w)['\u2018]|\w\.[A-Za-z]{2}|\d[-.]\d+[-.]\d|\d{6}""")


def report_notes(record: StudyRecord, study: Study, card: ModelCard | None) -> ReportNotes:
    texts = {notice.message: notice.text for notice in study.notes}
    files = {name: path_of(source) for name, source in study.images.items()}
    warnings = [texts.get(text) or _anonymous(text, record.id, files) for text in record.warnings]
    return ReportNotes(_model(card), list(dict.fromkeys(warnings)))


def _model(card: ModelCard | None) -> str:
    if card is None:
        return NO_MODEL
    cohort = card.cohort
    text = f"Model {card.id[:8]}: {', '.join(card.sequences)} at {card.grid.spacing} mm, from {cohort.studies} studies"
    if cohort.age_range:
        text += f" of people aged {cohort.age_range[0]:.0f} to {cohort.age_range[1]:.0f}"
    if cohort.masked_studies:
        text += f". {cohort.masked_studies} of them are patients, of whom only the lesion-free tissue was learned"
    return text + "."


def _anonymous(warning: str, study_id: str, files: Mapping[str, Path]) -> str:
    for sequence, file in files.items():
        for name in (str(file.absolute()), str(file), file.name):
            warning = warning.replace(f" ({name})", "").replace(name, sequence)
    rest = warning
    for sequence in sorted(files, key=len, reverse=True):
        rest = rest.replace(sequence, "")
    names_study = len(study_id) > 2 and re.search(rf"(?<!\w){re.escape(study_id)}(?!\w)", rest)
    return _WITHHELD if names_study or _TELLTALE.search(rest.replace("DWI_b0", "")) else warning
