"""The real workflow on synthetic studies, checked on the picture of a real slice view."""

import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path

import numpy as np
import slicer
from vtk.util.numpy_support import vtk_to_numpy

from ..core.method_kinds import default_methods
from ..core.options import MIN_TRAINING_STUDIES
from .logic import Logic
from .scene import geometry, volume_files
from .scene.nodes import Node


def run_self_test(logic: Logic, check: unittest.TestCase, report: Callable[[str], object]) -> None:
    slicer.mrmlScene.Clear()
    with tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath) as folder:
        report("Generating studies and training a model")
        demo = logic.makeDemo(Path(folder) / "demo", studies=MIN_TRAINING_STUDIES).wait()
        report("Computing the maps")
        result = logic.detect(demo.load(), demo.model).wait()
        mask = volume_files.read_detached(demo.file("mask"), slicer.vtkMRMLScalarVolumeNode())
    check.assertEqual(list(result.maps), default_methods())
    indices = np.argwhere(slicer.util.arrayFromVolume(mask))[:, ::-1]
    tumour = geometry.transform_points(geometry.ijk_to_local(mask), indices).mean(axis=0)

    result.set_display(method="bm", visible=True, shaded=False)
    logic.show(result)
    red = slicer.app.applicationLogic().GetSliceLogicByLayoutName("Red")
    check.assertIsNotNone(red, "The self-test needs the main window.")
    red.GetSliceNode().SetOrientationToAxial()
    red.FitSliceToBackground()
    red.GetSliceNode().JumpSliceByOffsetting(*tumour)
    midline = result.outline.GetPolyData().GetCenter()[0] if result.outline else 0.0
    check.assertGreater(tumour[0], midline, "The demo's tumour should be on the patient's right.")
    check.assertGreater(_coloured_share(red, tumour), 0.5, "The overlay should lie on the tumour.")
    mirrored = np.array([2 * midline - tumour[0], *tumour[1:]])
    check.assertLess(_coloured_share(red, mirrored), 0.2, "The other hemisphere should be quiet.")
    report("Test passed")


def _coloured_share(view: Node, centre: np.ndarray, radius_mm: float = 10) -> float:
    """The share of a view's pixels around a world position that are not grey."""
    producer = view.GetImageDataConnection().GetProducer()
    producer.Update()
    picture = producer.GetOutputDataObject(0)
    width, height, _ = picture.GetDimensions()
    colours = vtk_to_numpy(picture.GetPointData().GetScalars()).astype(int)
    y, x = np.divmod(np.arange(width * height), width)
    to_world = slicer.util.arrayFromVTKMatrix(view.GetSliceNode().GetXYToRAS())
    near = (
        np.linalg.norm(geometry.transform_points(to_world, np.stack([x, y, 0 * x], axis=1)) - centre, axis=1)
        < radius_mm
    )
    return float(np.mean(colours[near, 0] - colours[near, 2] > 50))
