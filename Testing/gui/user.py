"""Drives the panel with clicks and keys, and looks at the views' pixels."""

import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer
from PySide6 import QtCore, QtTest, QtWidgets
from scipy.spatial.transform import Rotation

from SimpleBADLib.gui.scene import result, volume_files
from SimpleBADLib.gui.scene.result_loading import load_result
from SimpleBADLib.gui.worker import job, process

SEQUENCES = ("T1", "T1ce", "T2", "FLAIR")


class User:
    def __init__(self, host, raised):
        self.host, self.raised = host, raised
        self.settle()

    def __getitem__(self, name):
        widget = self.host.panel_frame.findChild(QtWidgets.QWidget, name)
        assert widget is not None, name
        return widget

    @property
    def logic(self):
        return self.host.widget.logic

    @property
    def result(self):
        (only,) = result.results()
        return only

    def settle(self):
        for _ in range(3):
            self.host.application.processEvents()
        if self.raised:
            raise self.raised.pop()

    def click(self, name):
        self.settle()
        assert self[name].isVisible() and self[name].isEnabled(), name
        QtTest.QTest.mouseClick(self[name], QtCore.Qt.LeftButton, pos=QtCore.QPoint(8, self[name].height() // 2))
        self.settle()

    def press(self, key):
        if not self.host.window.isActiveWindow():
            self.host.window.activateWindow()
            assert QtTest.QTest.qWaitForWindowActive(self.host.window)
        QtTest.QTest.keyClick(self.host.views["Red"], key)
        self.settle()

    def pick(self, name, text):
        rows = [row for row in range(self[name].count()) if text in self[name].itemText(row)]
        self[name].setCurrentIndex(rows[0])
        self.settle()

    def reads(self, name):
        return self[name].text() if self[name].isVisible() else ""

    def wait_until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)
            self.settle()
        self.settle()

    def finish(self, name):
        self.wait_until(lambda: self[name].text() != "Cancel")

    def run(self, name):
        self.click(name)
        self.finish(name)

    def compute(self):
        """And turns the coloured map on."""
        self.run("compute")
        self.click("showMap")

    def place_of(self, point, view="Red"):
        pixels, positions = self.look(point, view)
        y, x = np.unravel_index(np.linalg.norm(positions - point, axis=-1).argmin(), pixels.shape[:2])
        return QtCore.QPoint(int(x), len(pixels) - 1 - int(y))

    def click_at(self, point, view="Red"):
        QtTest.QTest.mouseClick(self.host.views[view], QtCore.Qt.LeftButton, pos=self.place_of(point, view))
        self.settle()

    def wait_for_jobs(self):
        self.settle()
        self.wait_until(lambda: not job._running)

    def column(self, title, name="findingsTable"):
        table = self[name]
        titles = [table.horizontalHeaderItem(index).text() for index in range(table.columnCount())]
        return [table.item(row, titles.index(title)).text() for row in range(table.rowCount())]

    def answers(self, button):
        """Clicks a button of the next dialog, and returns a list that gets the dialog's text."""
        asked = []

        def answer():
            dialog = QtWidgets.QApplication.activeModalWidget()
            if dialog is None:
                QtCore.QTimer.singleShot(10, answer)
                return
            asked.append(dialog.text())
            dialog.button(getattr(QtWidgets.QMessageBox, button)).click()

        QtCore.QTimer.singleShot(0, answer)
        return asked

    def load(self, folder, sequences=SEQUENCES):
        volumes = {name: volume_files.load_scan(folder / f"{name}.nii.gz", name) for name in sequences}
        slicer.util.setSliceViewerLayers(background=volumes[sequences[-1]])
        self.settle()
        return volumes

    def open_result(self, demo_folder, study):
        """Shows the maps that the engine wrote for a study of the demo, which spares a run of the worker."""
        volumes = self.load(demo_folder / "cohort" / study)
        self.logic.show(load_result(demo_folder / "results" / study, volumes))
        self.click("showMap")
        return volumes

    def chosen(self):
        return {name: self[f"scan{name}"].currentNode() for name in SEQUENCES}

    def look(self, point, view="Red"):
        """Goes to a point, and returns the view's RGB pixels [y, x, 3] and their world positions [y, x, 3]."""
        shown = self.host.views[view]
        shown.node.JumpSliceByOffsetting(*point)
        self.settle()
        pixels = shown.pixels()
        y, x = np.indices(pixels.shape[:2])
        to_world = slicer.util.arrayFromVTKMatrix(shown.node.GetXYToRAS())
        return pixels, (np.stack([x, y, 0 * x, 0 * x + 1], axis=-1) @ to_world.T)[..., :3]

    def colour_at(self, point, view="Red"):
        """The share of pixels within 10 mm that have the map's colours."""
        pixels, positions = self.look(point, view)
        return is_hot(pixels)[np.linalg.norm(positions - point, axis=-1) < 10].mean()


def pose(degrees, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift
    return matrix


def a_transform(matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    return node


def is_hot(pixels):
    return pixels[..., 0] - pixels[..., 2] > 50


def lesion_centre(folder):
    """In RAS, read without Slicer."""
    mask = sitk.ReadImage(folder / "mask.nii.gz")
    index = np.argwhere(sitk.GetArrayViewFromImage(mask)).mean(axis=0)[::-1]
    return np.array(mask.TransformContinuousIndexToPhysicalPoint(index.tolist())) * (-1, -1, 1)


def scratch_files():
    """All but the idle worker's own folder, whose content does count."""
    own = process._idle and process._idle._temporary
    return [path for path in Path(slicer.app.temporaryPath).rglob("*") if path != own]
