"""The panel's tables: read-only, and selected by rows."""

from collections.abc import Sequence

import qt

from . import controls

Cell = str | tuple[str, str]  # a text, or a text and its tooltip

_ROW_PADDING = 6


def table(name: str, titles: Sequence[str] = ()) -> qt.QTableWidget:
    widget = controls.named(qt.QTableWidget(), name)
    widget.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    widget.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    widget.setSelectionMode(qt.QAbstractItemView.SingleSelection)
    widget.setWordWrap(False)
    widget.verticalHeader().hide()
    fill(widget, [], titles)
    return widget


def fill(widget: qt.QTableWidget, rows: Sequence[Sequence[Cell]], titles: Sequence[str] = ()) -> None:
    """With `titles` the columns are new, and get the width of their content."""
    if titles:
        widget.setColumnCount(len(titles))
        widget.setHorizontalHeaderLabels(list(titles))
    widget.setRowCount(len(rows))
    for row, cells in enumerate(rows):
        fill_row(widget, row, cells)
    if titles and rows:
        widget.resizeColumnsToContents()


def fill_row(widget: qt.QTableWidget, row: int, cells: Sequence[Cell]) -> None:
    for column, cell in enumerate(cells):
        text, tip = (cell, "") if isinstance(cell, str) else cell
        item = qt.QTableWidgetItem(text)
        controls.set_tip(item, tip)
        widget.setItem(row, column, item)


def fit_height(widget: qt.QTableWidget, most_rows: int = 8, scrolls_sideways: bool = False) -> None:
    """Makes a table as tall as its rows."""
    height = widget.fontMetrics().height() + _ROW_PADDING
    widget.verticalHeader().setMinimumSectionSize(height)
    widget.verticalHeader().setDefaultSectionSize(height)
    widget.setHorizontalScrollBarPolicy(qt.Qt.ScrollBarAsNeeded if scrolls_sideways else qt.Qt.ScrollBarAlwaysOff)
    bars = [widget.horizontalHeader(), *([widget.horizontalScrollBar()] if scrolls_sideways else [])]
    frame = sum(bar.sizeHint.height() for bar in bars) + 2 * widget.frameWidth
    widget.setFixedHeight(frame + min(widget.rowCount, most_rows) * height)
