"""Rows of text from CSV and Excel files, and back."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ...core.atomic import replacing_file
from ...core.errors import InputError
from ..sources import MemoryImage, Source, is_image

MAX_TABLE_BYTES = 50_000_000

Row = tuple[int, list[str]]  # with its line

_WORKBOOKS = (".xlsx", ".xlsm")
_MAX_COLUMNS = 1000
# A spreadsheet runs a cell that starts like this. An apostrophe before it keeps it text, and is dropped on reading.
_FORMULA = r"\s*[=+\-@](?![\d.,]*$)"


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    folder: Path  # where its relative paths start
    header: list[str]
    rows: list[Row]
    images: dict[str, MemoryImage] = field(default_factory=dict)  # by the text that stands for each in its cell

    def source_in(self, cell: str) -> Source:
        """Windows copies a path with quotation marks around it."""
        return self.images.get(cell) or self.folder / Path(cell.strip('"').replace("\\", "/")).expanduser()


def table_of_frame(frame: Any, id_titles: Collection[str]) -> Table:
    """A pandas DataFrame, whose ids may be its index."""
    frame = frame if any(title_key(str(title)) in id_titles for title in frame.columns) else frame.reset_index()
    table = Table("The DataFrame", Path(), [_clean(str(title)) for title in frame.columns], [])
    if not any(title_key(title) in id_titles for title in table.header):
        raise InputError(f"{table.name} has no {next(iter(id_titles))!r} column. It needs one.")
    for line, (values, missing) in enumerate(
        zip(frame.itertuples(index=False), frame.isna().to_numpy(), strict=True), 1
    ):
        cells = []
        for title, value, is_missing in zip(table.header, values, missing, strict=True):
            if is_image(value):
                value = MemoryImage(value, f"{title} of line {line}")
                table.images[str(value)] = value
            cells.append("" if is_missing else _text(value))
        table.rows.append((line, cells))
    return table


def as_text_cell(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) else text


def _clean(cell: str) -> str:
    cell = re.sub("^[\\s\u200b\u202a\ufeff]+|[\\s\u200b\u202c]+$", "", cell)  # marks that copying brings along
    return re.sub(f"^'(?={_FORMULA})", "", cell)


def title_key(title: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", title.lower()))


def read_rows(table: Path, id_titles: Collection[str]) -> Table:
    """The header, which is the first row with one of `id_titles`, and the filled rows below it."""
    if table.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{table} is neither an image nor a table of at most {MAX_TABLE_BYTES // 10**6} MB.")
    readings = []
    for rows in _sheets(table) if table.suffix.lower() in _WORKBOOKS else _delimited(table):
        for position, (_, cells) in enumerate(rows):
            if any(title_key(cell) in id_titles for cell in cells):
                filled = [row for row in rows[position + 1 :] if any(row[1])]
                readings.append(Table(str(table), table.parent, cells, filled))
                if sum(map(bool, cells)) > 1:  # a title may be one such word
                    return readings[-1]
    if not readings:
        raise InputError(f"{table} has no {next(iter(id_titles))!r} column. It needs one, in a row of column names.")
    return readings[0]


def _delimited(table: Path) -> Iterator[list[Row]]:
    """The text under each delimiter."""
    try:
        text = table.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            yield [(reader.line_num, [_clean(cell) for cell in row]) for row in reader]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f"{table} is neither an image nor a table in UTF-8. In Excel, save it as .xlsx or as 'CSV UTF-8'."
        ) from error


def _sheets(table: Path) -> list[list[Row]]:
    import openpyxl

    try:
        with zipfile.ZipFile(table) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_TABLE_BYTES:
                raise InputError(f"{table} unpacks to more than {4 * MAX_TABLE_BYTES // 10**6} MB, which is the limit.")
        with warnings.catch_warnings(action="ignore"), table.open("rb") as file:  # about styles that it would drop
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            return [_sheet_rows(sheet) for sheet in sheets if sheet.sheet_state == "visible"]
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError) as error:
        raise InputError(f"{table} is damaged, locked by a password or not an Excel workbook.") from error


def _sheet_rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some programs state them wrongly
    rows = [[_text(cell.value, cell.number_format or "") for cell in row[:_MAX_COLUMNS]] for row in sheet.iter_rows()]
    width = max(map(len, rows), default=0)
    return [(line, cells + [""] * (width - len(cells))) for line, cells in enumerate(rows, 1)]


def _text(value: object, number_format: str = "") -> str:
    """As Excel shows it, where that matters: 007 stays 007."""
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        return (str(value) if isinstance(value, int) else f"{value:.15g}").zfill(
            len(number_format) if set(number_format) == {"0"} else 0
        )
    return "" if value is None else _clean(str(value))


def write_rows(table: Path, rows: Sequence[Sequence[str]]) -> None:
    """In the format that the suffix names. No cell becomes a formula."""
    with replacing_file(table) as partial:
        if table.suffix.lower() == _WORKBOOKS[0]:
            _write_workbook(partial, rows)
            return
        text = io.StringIO()
        csv.writer(text, delimiter="\t" if table.suffix.lower() == ".tsv" else ",").writerows(
            map(as_text_cell, row) for row in rows
        )
        # Excel needs a byte order mark to read more than ASCII.
        encoding = "utf-8" if text.getvalue().isascii() else "utf-8-sig"
        partial.write_text(text.getvalue(), encoding, "replace", newline="")


def _write_workbook(path: Path, rows: Sequence[Sequence[str]]) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    for line, row in enumerate(rows, 1):
        for column, text in enumerate(row, 1):
            if text:
                book.worksheets[0].cell(line, column, re.sub(r"[\x00-\x1f]", " ", text)).data_type = "s"
    book.save(path)
