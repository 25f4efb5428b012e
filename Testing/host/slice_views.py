"""Slicer's slice pipeline in Qt widgets, arranged as the scene's layout node says."""

from xml.etree import ElementTree

import numpy as np
import slicer
import vtk
from PySide6 import QtCore, QtWidgets
from vtkmodules.qt.QVTKRenderWindowInteractor import QVTKRenderWindowInteractor
from vtkmodules.util.numpy_support import vtk_to_numpy

DISPLAYABLE_MANAGERS = (
    "vtkMRMLCrosshairDisplayableManager",
    "vtkMRMLModelSliceDisplayableManager",
    "vtkMRMLScalarBarDisplayableManager",
    "vtkMRMLColorLegendDisplayableManager",
    "vtkMRMLSegmentationsDisplayableManager2D",
    "vtkMRMLLinearTransformsDisplayableManager",
)


class SliceView(QVTKRenderWindowInteractor):
    def __init__(self, parent, node, application_logic):
        super().__init__(parent)
        self.node = node
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetSliceNode(node)
        application_logic.GetSliceLogics().AddItem(self.logic)

        self._mapper = vtk.vtkImageMapper()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._slice = vtk.vtkActor2D()
        self._slice.SetMapper(self._mapper)
        self._slice.GetProperty().SetDisplayLocationToBackground()
        self._caption = vtk.vtkTextActor()
        self._caption.SetPosition(4, 4)
        renderer = vtk.vtkRenderer()
        renderer.GetActiveCamera().ParallelProjectionOn()
        renderer.AddViewProp(self._slice)
        renderer.AddViewProp(self._caption)
        window = self.GetRenderWindow()
        window.SetMultiSamples(0)
        window.SetNumberOfLayers(2)
        window.AddRenderer(renderer)
        window.GetInteractor().SetInteractorStyle(vtk.vtkInteractorStyleUser())

        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        self._managers = factory.InstantiateDisplayableManagers(renderer)
        self._managers.SetMRMLDisplayableNode(node)
        self.logic.SetDisplayableManagerGroup(self._managers)
        self._style = slicer.vtkMRMLSliceViewInteractorStyle()
        self._style.SetSliceLogic(self.logic)
        self._style.SetDisplayableManagers(self._managers)
        self._style.SetInteractor(window.GetInteractor())
        window.GetInteractor().Enable()
        self.logic.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: self.update())
        self._managers.AddObserver(vtk.vtkCommand.UpdateEvent, lambda *_: self.update())

    def resizeEvent(self, event):
        super().resizeEvent(event)
        self.logic.ResizeSliceNode(*self.GetRenderWindow().GetSize())

    def paintEvent(self, event):
        self._draw()

    def _draw(self):
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._slice.SetVisibility(connection is not None)
        layers = {"F": self.logic.GetNthLayerVolumeNode(1), "B": self.logic.GetNthLayerVolumeNode(0)}
        self._caption.SetInput("\n".join(f"{key}: {volume.GetName()}" for key, volume in layers.items() if volume))
        self.GetRenderWindow().Render()

    def pixels(self):
        """What is on the screen, as RGB[y, x] with y rising upwards."""
        self._draw()
        grabber = vtk.vtkWindowToImageFilter()
        grabber.SetInput(self.GetRenderWindow())
        grabber.ReadFrontBufferOff()
        grabber.Update()
        width, height, _ = grabber.GetOutput().GetDimensions()
        return np.array(vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars()), int).reshape(height, width, 3)


class ViewArea(QtWidgets.QWidget):
    """Shows the slice views of the current layout, and leaves out its other views."""

    def __init__(self, application_logic):
        super().__init__()
        self.views = {}
        self._application_logic, self._cells, self._description = application_logic, {}, None
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(application_logic)
        for name in DISPLAYABLE_MANAGERS:
            factory.RegisterDisplayableManager(name)
        self._layout_logic = slicer.vtkMRMLLayoutLogic()
        self._layout_logic.SetMRMLScene(slicer.mrmlScene)
        self._layout_node = self._layout_logic.GetLayoutNode()
        self._layout_node.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: self._arrange(), -1.0)
        self._layout_node.SetViewArrangement(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self.setAutoFillBackground(True)
        self.setPalette(QtCore.Qt.black)

    def resizeEvent(self, event):
        self._place()

    def _arrange(self):
        description = self._layout_node.GetCurrentLayoutDescription()
        if description and description != self._description:
            self._description = description
            self._cells = dict(_cells(ElementTree.fromstring(description.strip()), np.array([0.0, 0.0, 1.0, 1.0])))
            for name in self._cells.keys() - self.views.keys():
                node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
                self.views[name] = SliceView(self, node, self._application_logic)
            self._place()

    def _place(self):
        for name, view in self.views.items():
            if name in self._cells:
                left, top, width, height = map(int, self._cells[name] * ([self.width(), self.height()] * 2))
                view.setGeometry(left, top, width - 2, height - 2)
            view.setVisible(name in self._cells)
            view.node.SetMappedInLayout(name in self._cells)


def _cells(element, box):
    """Each slice view's name, with its left, top, width and height as shares of the whole area."""
    if element.tag == "view":
        if element.get("class") == "vtkMRMLSliceNode":
            yield element.get("singletontag"), box
        return
    axis = int(element.get("type") == "vertical")
    for index, item in enumerate(element):
        cell = box.copy()
        cell[axis + 2] /= len(element)
        cell[axis] += index * cell[axis + 2]
        yield from _cells(item[0], cell)
