"""When an exam was made and of whom, to compare two exams. Neither belongs in a result."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date

ANONYMOUS_YEAR = 1900  # as anonymisers write it
KEYWORDS = ("PatientID", "PatientName", "PatientBirthDate", "StudyDate", "AcquisitionDateTime")

_NOBODY = re.compile(r"(?i)[\W_0]*(anon[a-z]*|unknown|none|na|removed|patient)?[\W_]*")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)(?!\d)|(\d\d)(\d\d))")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})(?!\d)")
_MONTH_BY_NAME = re.compile(r"(\d\d?)[-. ]*([A-Za-z]{3})[a-z]*[-. ]*(\d{4})")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def short_hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:10]


def patient_in(fields: Mapping[str, object]) -> str:
    """A hash of who a DICOM header or a sidecar says it is. Empty if it does not say."""
    patient_id, name, born = (str(fields.get(keyword) or "") for keyword in KEYWORDS[:3])
    known = [text for text in (patient_id, name) if not _NOBODY.fullmatch(text)]
    return short_hash(known[0], born.replace("-", "")) if known else ""


def date_in(fields: Mapping[str, object]) -> date | None:
    days = (day for keyword in KEYWORDS[3:] for day in readings_of(str(fields.get(keyword) or "")))
    return next((day for day in days if day.year > ANONYMOUS_YEAR), None)


def readings_of(text: str) -> set[date]:
    """The days that a text may begin with: two for 03/04/2021, and one for 03.04.2021."""
    orders = []
    if found := _YEAR_FIRST.match(text):
        orders = [tuple(filter(None, found.groups()))]
    elif found := _YEAR_LAST.match(text):
        first, mark, second, year = found.groups()
        orders = [(year, second, first), *([] if mark == "." else [(year, first, second)])]
    elif (found := _MONTH_BY_NAME.match(text)) and found[2].lower() in _MONTHS:
        orders = [(found[3], str(_MONTHS.index(found[2].lower()) + 1), found[1])]
    days = set()
    for order in orders:
        with suppress(ValueError):
            days.add(date(*map(int, order)))
    return days
