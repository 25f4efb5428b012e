"""Constructors for the panel's widgets. Object names let tests and scripts find them."""

import html
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import ctk
import qt
import slicer

from ..scene.nodes import VOLUME_CLASS, role_of

type FormRow = qt.QWidget | tuple[str, qt.QWidget]  # a field, or a label and its field

_WARNING_STYLE = "QLabel { color: black; background: #ffe9a8; border-radius: 3px; padding: 5px; }"


def named(widget: qt.QWidget, name: str, tip: str = "") -> qt.QWidget:
    widget.objectName = name
    set_tip(widget, tip)
    return widget


def set_tip(widget: qt.QWidget, text: str) -> None:
    """Escaped, since Qt would take a path or a name with angle brackets for markup."""
    widget.setToolTip(f"<p>{html.escape(text)}</p>" if text else "")


class Note:
    """Wrapped plain text, hidden while there is none."""

    def __init__(self, name: str, text: str = "") -> None:
        self.widget = named(qt.QLabel(), name)
        self.widget.setTextFormat(qt.Qt.PlainText)
        self.widget.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.widget.setWordWrap(True)
        self.widget.setMinimumWidth(1)  # or one long path would widen the whole panel
        self._set(text, "")

    def inform(self, text: str) -> None:
        self._set(text, "")

    def warn(self, text: str) -> None:
        self._set(text, _WARNING_STYLE)

    def _set(self, text: str, style: str) -> None:
        self.widget.setText(text)
        if self.widget.styleSheet != style:  # setting one restyles the widget, even if it is the same
            self.widget.setStyleSheet(style)
        # Showing a widget that has no parent yet would open it as a window.
        if not text or self.widget.parentWidget():
            self.widget.setVisible(bool(text))


def button(text: str, name: str, action: Callable[[], object], tip: str = "") -> qt.QPushButton:
    widget = named(qt.QPushButton(text), name, tip)
    widget.connect("clicked()", lambda: action())
    return widget


def check_box(text: str, name: str, action: Callable[[bool], object], tip: str = "") -> qt.QCheckBox:
    """The action follows the user's clicks, not `setChecked`."""
    widget = named(qt.QCheckBox(text), name, tip)
    widget.connect("clicked()", lambda: action(widget.checked))
    return widget


def combo_box(name: str, action: Callable[[], object], items: Mapping[str, str] | None = None) -> qt.QComboBox:
    widget = named(qt.QComboBox(), name)
    widget.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
    widget.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Fixed)
    fill(widget, items or {}, next(iter(items or {}), None))
    widget.connect("currentIndexChanged(int)", lambda _: action())
    return widget


def fill(box: qt.QComboBox, items: Mapping[str, str], chosen: str | None) -> None:
    """Sets the labels by key and the current key, without calling the action."""
    with silent(box):
        if [(box.itemData(row), box.itemText(row)) for row in range(box.count)] != list(items.items()):
            box.clear()
            for key, label in items.items():
                box.addItem(label, key)
        box.setCurrentIndex(next((index for index, key in enumerate(items) if key == chosen), -1))


def line_edit(name: str, placeholder: str, changed: Callable[[], object] = lambda: None) -> qt.QLineEdit:
    widget = named(qt.QLineEdit(), name)
    widget.setPlaceholderText(placeholder)
    widget.connect("textChanged(QString)", lambda _: changed())
    return widget


def slider(name: str, steps: int, action: Callable[[int], object]) -> qt.QSlider:
    widget = named(qt.QSlider(qt.Qt.Horizontal), name)
    widget.setRange(0, steps)
    widget.connect("valueChanged(int)", lambda value: action(value))
    return widget


def shortcut(parent: qt.QWidget, key: str, action: Callable[[], object]) -> qt.QShortcut:
    """It is active in the whole window, but only while its parent is visible."""
    made = qt.QShortcut(parent)
    made.setKey(qt.QKeySequence(key))
    made.connect("activated()", action)
    return made


def node_selector(name: str, class_name: str, none_text: str) -> qt.QWidget:
    """Call `setMRMLScene(None)` before dropping it."""
    selector = named(slicer.qMRMLNodeComboBox(), name)
    selector.nodeTypes = [class_name]
    selector.showChildNodeTypes = class_name != VOLUME_CLASS
    selector.noneEnabled = True
    selector.noneDisplay = none_text
    selector.addEnabled = False
    selector.removeEnabled = False
    selector.setMRMLScene(slicer.mrmlScene)
    return selector


def hide_own_nodes(selector: qt.QWidget, roles: Sequence[str]) -> None:
    own = [node for kind in selector.nodeTypes for node in slicer.util.getNodesByClass(kind) if role_of(node) in roles]
    model, ids = selector.sortFilterProxyModel(), [node.GetID() for node in own]
    if list(model.hiddenNodeIDs) != ids:
        model.hiddenNodeIDs = ids


def row(*widgets: qt.QWidget) -> qt.QWidget:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def form(*rows: FormRow, margins: bool = False) -> qt.QWidget:
    """A grid, since nested form layouts misjudge the height of wrapped text and then overlap."""
    holder = qt.QWidget()
    layout = qt.QGridLayout(holder)
    layout.setColumnStretch(1, 1)
    if not margins:
        layout.setContentsMargins(0, 0, 0, 0)
    for index, entry in enumerate(rows):
        if isinstance(entry, tuple):
            layout.addWidget(qt.QLabel(entry[0]), index, 0)
            layout.addWidget(entry[1], index, 1)
        else:
            layout.addWidget(entry, index, 0, 1, 2)
    return holder


def section(title: str, name: str, *rows: FormRow, collapsed: bool = False) -> qt.QWidget:
    holder = named(ctk.ctkCollapsibleButton(), name)
    holder.text = title
    layout = qt.QVBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    # The button shows and hides its direct children, which would undo a hidden note's state.
    layout.addWidget(form(*rows, margins=True))
    holder.collapsed = collapsed
    return holder


def confirm(question: str) -> bool:
    return slicer.util.confirmOkCancelDisplay(question, "SimpleBAD", textFormat=qt.Qt.PlainText)


@contextmanager
def silent(widget: qt.QWidget) -> Iterator[None]:
    before = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(before)
