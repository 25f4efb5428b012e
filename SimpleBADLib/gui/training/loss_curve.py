"""The autoencoder's losses, drawn as they arrive."""

from collections.abc import Sequence
from itertools import pairwise

import qt

from ...core.progress import Epoch
from ..widgets import controls

_WIDTH, _HEIGHT = 380, 170
_LEFT, _TOP, _RIGHT, _BOTTOM = 52, 24, _WIDTH - 10, _HEIGHT - 22


class LossCurve:
    def __init__(self) -> None:
        self.epochs: list[Epoch] = []
        self.widget = controls.named(qt.QLabel(), "lossCurve")
        self.widget.hide()

    def show(self, epochs: Sequence[Epoch]) -> None:
        self.epochs = list(epochs)
        self.widget.setVisible(bool(epochs))
        if not epochs:
            return
        pixmap = qt.QPixmap(_WIDTH, _HEIGHT)
        pixmap.fill(qt.QColor("white"))
        painter = qt.QPainter(pixmap)
        try:
            self._draw(painter)
        finally:
            painter.end()
        self.widget.setPixmap(pixmap)

    def _draw(self, painter: qt.QPainter) -> None:
        training = [(item.epoch, item.training_loss) for item in self.epochs if item.training_loss is not None]
        validation = [(item.epoch, item.validation_loss) for item in self.epochs]
        losses = [loss for _, loss in training + validation]
        low, high, last = min(losses), max(losses), max(self.epochs[-1].epoch, 1)

        def position(epoch: int, loss: float) -> tuple[int, int]:
            height = (loss - low) / ((high - low) or 1)
            return round(_LEFT + (_RIGHT - _LEFT) * epoch / last), round(_BOTTOM - (_BOTTOM - _TOP) * height)

        painter.setRenderHint(qt.QPainter.Antialiasing)
        painter.setPen(qt.QColor("gray"))
        painter.drawRect(_LEFT, _TOP, _RIGHT - _LEFT, _BOTTOM - _TOP)
        painter.setPen(qt.QColor("black"))
        painter.drawText(4, _TOP + 10, f"{high:.3g}")
        painter.drawText(4, _BOTTOM, f"{low:.3g}")
        painter.drawText(_LEFT, _HEIGHT - 6, f"Autoencoder loss, epochs 0 to {self.epochs[-1].epoch}")
        curves = (("training", "#1f6fb2", training), ("validation", "#c75b00", validation))
        for index, (name, colour, points) in enumerate(curves):
            painter.setPen(qt.QColor(colour))
            painter.drawText(_LEFT + 90 * index, _TOP - 8, name)
            placed = [position(*point) for point in points]
            for x, y in placed:
                painter.drawEllipse(x - 2, y - 2, 4, 4)
            for first, second in pairwise(placed):
                painter.drawLine(*first, *second)
