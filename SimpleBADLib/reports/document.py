"""A report's content as a list of blocks, which `as_html` and `pdf.write_pdf` lay out. All text is plain text."""

import base64
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .pages import render

RESEARCH = "For research, not diagnosis."


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # in bold, before the text
    quiet: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    caution: str = ""  # a title, which puts them into a coloured frame


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    faded: Collection[int] = ()  # the indices of rows


@dataclass(frozen=True)
class Picture:
    jpeg: bytes
    aspect: float  # height over width
    title: str
    lines: Sequence[str] = ()

    @property
    def url(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg).decode()


@dataclass(frozen=True)
class Figure:
    """Pictures in rows, each above its title."""

    pictures: Sequence[Picture]
    columns: int
    caption: Paragraph | None = None


Block = Heading | Paragraph | Bullets | Table | Figure


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]


def as_html(document: Document) -> str:
    """One page that needs no other file."""
    return render("study.html", title=document.title, blocks=[(type(each).__name__, each) for each in document.blocks])
