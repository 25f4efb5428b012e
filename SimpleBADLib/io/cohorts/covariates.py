"""Age, sex, scanner and field strength under one name and in one spelling, whichever file states them."""

import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import date

from ..exam_facts import ANONYMOUS_YEAR

_TITLES = {
    "age": r"age( ?in)?( ?(years|yrs|y))?|alter",
    "sex": r"sex|gender|geschlecht",
    "scanner": r"scanner",
    "field_strength": r"(magnetic ?)?field ?strength( t)?",
}
_SEXES = {"M": ("m", "male", "männlich"), "F": ("f", "female", "w", "weiblich")}
_YEARS_PER_UNIT = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0}
_GAUSS_PER_TESLA, _STRONGEST_TESLA, _LOW_FIELD_TESLA = 10_000, 100, 1.2
# Thousands are grouped only where a decimal mark or a space shows it. "1,234" alone stays as it is.
_NUMBER = re.compile(r"([+-]?(?:\d{1,3}(?:([.,'’])\d{3})+(?=(?!\2)[.,]\d)|\d{1,3}(?: \d{3})+|\d+))(?:[.,](\d+))?")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def covariate_name(title: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+", title.lower()))
    return next((name for name, pattern in _TITLES.items() if re.fullmatch(pattern, words)), title.lower())


def is_unknown(cell: str) -> bool:
    return cell.lower() in ("", "n/a", "na", "#n/a", "nan", "null", "-")


def tidy(cells: Mapping[str, str]) -> dict[str, str]:
    """Without what is unknown."""
    known = {name: cell for name, cell in cells.items() if not (is_unknown(cell) or _SPREADSHEET_ERROR.fullmatch(cell))}
    return {name: _tidy(name, cell) for name, cell in known.items()}


def _tidy(name: str, cell: str) -> str:
    if name == "sex":
        return next((sex for sex, spellings in _SEXES.items() if cell.lower() in spellings), cell)
    if name == "age" and (stated := re.fullmatch(r"(?i)(\d+) ?([DWMY])[a-z]*", cell)):
        return f"{round(int(stated[1]) * _YEARS_PER_UNIT[stated[2].upper()], 2):g}"
    plain = unicodedata.normalize("NFKC", cell)
    if name in ("age", "field_strength"):
        with suppress(ValueError):
            return f"{float(plain.replace(',', '.').removesuffix('T')):g}"
    if (number := _NUMBER.fullmatch(plain)) and not _THOUSANDS.fullmatch(plain):
        return re.sub("[ .,'’]", "", number[1]) + (f".{number[3]}" if number[3] else "")
    return cell


def from_header(fields: Mapping[str, str]) -> dict[str, str]:
    """From DICOM's keywords, or those of a BIDS sidecar."""
    model = fields.get("ManufacturerModelName") or fields.get("ManufacturersModelName", "")
    maker = fields.get("Manufacturer", "").split()[:1]  # "SIEMENS" and "Siemens Healthineers" are one
    found = {
        "age": fields.get("PatientAge", "") if re.search("[1-9]", fields.get("PatientAge", "")) else _age(fields),
        "sex": fields.get("PatientSex", ""),
        "scanner": " ".join([*(word.upper() if len(word) < 4 else word.title() for word in maker), model]).strip(),
    }
    with suppress(ValueError):
        tesla = float(fields.get("MagneticFieldStrength", ""))
        tesla = tesla / _GAUSS_PER_TESLA if tesla > _STRONGEST_TESLA else tesla  # as older GE scanners state it
        found["field_strength"] = f"{round(tesla * 2) / 2 if tesla > _LOW_FIELD_TESLA else tesla:g}"  # "3 T" is 2.89
    return tidy(found)


def _age(fields: Mapping[str, str]) -> str:
    try:
        born, scanned = (date.fromisoformat(fields.get(key, "")) for key in ("PatientBirthDate", "StudyDate"))
    except ValueError:
        return ""
    years = scanned.year - born.year - ((scanned.month, scanned.day) < (born.month, born.day))
    return str(years) if born < scanned and born.year > ANONYMOUS_YEAR else ""  # or one date for all
