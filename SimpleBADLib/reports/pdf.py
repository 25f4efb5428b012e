"""A report's blocks on A4 pages, with text that stays text in any Latin, Greek or Cyrillic script."""

import io
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import matplotlib
from reportlab import platypus
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from .document import RESEARCH, Block, Bullets, Document, Figure, Heading, Paragraph, Picture, Table

_FONT, _BOLD = "DejaVuSans", "DejaVuSans-Bold"  # which come with matplotlib
_MARGIN, _FRAME_PADDING, _CELL_PADDING, _GAP = 14 * mm, 6, 3, 1.5 * mm
_WIDTH = A4[0] - 2 * _MARGIN - 2 * _FRAME_PADDING
_WIDEST_WORD = 30 * mm  # a longer one is broken within its cell
_INK, _QUIET, _RULE, _SHADE, _CAUTION, _CAUTION_SHADE = "#1b1f24", "#565e69", "#d5d8df", "#f3f4f7", "#d55e00", "#fdf0e6"
_ROOM_UNDER_HEADING = 60 * mm


def _style(size: float, font: str = _FONT, colour: str = _INK, **spacing: Any) -> ParagraphStyle:
    return ParagraphStyle("", fontName=font, fontSize=size, leading=1.3 * size, textColor=colour, **spacing)


_TITLE, _HEADING = _style(15, _BOLD, spaceAfter=4), _style(11, _BOLD, spaceBefore=10, spaceAfter=2)
_BODY, _SMALL = _style(9, spaceBefore=4, spaceAfter=2), _style(7.5, colour=_QUIET, spaceBefore=3, spaceAfter=2)
_BULLET = _style(8.5, spaceBefore=1, leftIndent=9, bulletFontName=_FONT)
_CELL, _FADED_CELL, _HEADER_CELL = _style(7), _style(7, colour=_QUIET), _style(7, _BOLD)
_CAPTION = _style(6.3)


def write_pdf(path: Path, document: Document) -> None:
    _register_fonts()

    def footer(canvas: Any, _: object) -> None:
        canvas.setFont(_FONT, _SMALL.fontSize)
        canvas.setFillColor(_QUIET)
        canvas.drawString(_MARGIN + _FRAME_PADDING, _MARGIN - 4 * mm, f"{document.title[:80]}. {RESEARCH}")
        canvas.drawRightString(A4[0] - _MARGIN - _FRAME_PADDING, _MARGIN - 4 * mm, f"Page {canvas.getPageNumber()}")

    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), _MARGIN)
    facts = {"title": document.title, "author": "SimpleBAD", "creator": "SimpleBAD", "subject": RESEARCH, "lang": "en"}
    story = [_text(document.title, _TITLE), *(part for block in document.blocks for part in _flowables(block))]
    with path.open("wb") as file:
        pages = platypus.SimpleDocTemplate(file, pagesize=A4, initialFontName=_FONT, **margins, **facts)
        pages.build(story, onFirstPage=footer, onLaterPages=footer)


def unprintable(text: str) -> bool:
    """Whether the font lacks any of its characters."""
    _register_fonts()
    known = pdfmetrics.getFont(_FONT).face.charToGlyph
    return any(ord(character) not in known for character in "".join(text.split()))


@cache
def _register_fonts() -> None:
    for name in (_FONT, _BOLD):
        pdfmetrics.registerFont(TTFont(name, str(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"))))
    pdfmetrics.registerFontFamily(_FONT, normal=_FONT, bold=_BOLD)


def _text(text: str, style: ParagraphStyle, lead: str = "", **more: str) -> Any:
    """ReportLab reads markup in a paragraph, so all text passes through here."""
    bold, plain = (escape(unicodedata.normalize("NFC", part)).replace("\n", "<br/>") for part in (lead, text))
    return platypus.Paragraph(f"<b>{bold}</b> {plain}" if bold else plain, style, **more)


def _flowables(block: Block) -> Iterator[Any]:
    match block:
        case Heading(text):
            yield platypus.CondPageBreak(_ROOM_UNDER_HEADING)
            yield _text(text, _HEADING)
            yield platypus.HRFlowable(width="100%", thickness=0.5, color=_RULE)
        case Paragraph(text, lead, quiet):
            yield _text(text, _SMALL if quiet else _BODY, lead)
        case Bullets(items, caution):
            bullets = [_text(item, _BULLET, bulletText="•") for item in items]
            yield from [_framed([_text("", _BODY, caution), *bullets])] if caution else bullets
        case Table():
            yield _table(block)
        case Figure(pictures, columns, caption):
            rows = [_row(pictures[start : start + columns], columns) for start in range(0, len(pictures), columns)]
            yield platypus.KeepTogether([*(_flowables(caption) if caption else ()), rows[0]])
            yield from rows[1:]


def _framed(lines: list[Any]) -> Any:
    style = [("BOX", (0, 0), (-1, -1), 1, _CAUTION), ("BACKGROUND", (0, 0), (-1, -1), _CAUTION_SHADE)]
    return platypus.Table([[line] for line in lines], [_WIDTH], style=style, spaceBefore=5, spaceAfter=3)


def _table(table: Table) -> Any:
    rows = [[_text(cell, _HEADER_CELL) for cell in table.header]]
    for index, row in enumerate(table.rows):
        rows.append([_text(cell, _FADED_CELL if index in table.faded else _CELL) for cell in row])
    style = [
        ("BACKGROUND", (0, 0), (-1, 0), _SHADE),
        ("LINEBELOW", (0, 0), (-1, -1), 0.3, _RULE),
        *_cells(_CELL_PADDING, _CELL_PADDING, 2),
    ]
    return platypus.LongTable(rows, _column_widths(table), style=style, repeatRows=1, splitInRow=1, spaceBefore=4)


def _cells(left: float, right: float, vertical: float) -> list[tuple[Any, ...]]:
    paddings = {"LEFT": left, "RIGHT": right, "TOP": vertical, "BOTTOM": vertical}
    every = (0, 0), (-1, -1)
    return [("VALIGN", *every, "TOP"), *((f"{side}PADDING", *every, size) for side, size in paddings.items())]


def _column_widths(table: Table) -> list[float]:
    """Each column gets its longest word. The rest is shared evenly, as far as a column needs it."""

    def widest(texts: Sequence[str], style: ParagraphStyle) -> float:
        return max(pdfmetrics.stringWidth(text, style.fontName, style.fontSize) for text in texts) + 1

    least, wanted = [], []
    for title, *cells in zip(table.header, *table.rows, strict=True):
        word = max(widest(title.split(), _HEADER_CELL), widest(" ".join(cells).split(" "), _CELL))
        least.append(min(word, _WIDEST_WORD) + 2 * _CELL_PADDING)
        wanted.append(max(min(widest(cells, _CELL), _WIDTH / 3) + 2 * _CELL_PADDING - least[-1], 0))
    spare = _WIDTH - sum(least)
    if spare < 0:
        return [width * _WIDTH / sum(least) for width in least]
    for left, index in enumerate(sorted(range(len(least)), key=wanted.__getitem__)):
        more = min(wanted[index], spare / (len(least) - left))
        least[index], spare = least[index] + more, spare - more
    return [width + spare / len(least) for width in least]


def _row(pictures: Sequence[Picture], columns: int) -> Any:
    width = _WIDTH / columns - _GAP
    cells = [
        [
            platypus.Image(io.BytesIO(picture.jpeg), width, width * picture.aspect),
            _text("".join(f"\n{line}" for line in picture.lines), _CAPTION, picture.title),
        ]
        for picture in pictures
    ]
    return platypus.Table([cells], width + _GAP, style=_cells(0, _GAP, 2), hAlign="LEFT")
