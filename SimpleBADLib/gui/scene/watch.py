"""Follows the scene for as long as Slicer runs, whether or not the panel was ever opened."""

from collections.abc import Callable
from functools import cache

import qt
import slicer
import vtk

from ..worker import job, outlining
from . import comparison, corrections, exams, nodes, numbers, result, views
from .nodes import Node


class SceneWatch(slicer.util.VTKObservationMixin):
    """Keeps maps off scans that they do not fit, and ends the jobs and the worker with the scene or the application.

    Listeners are called once after each burst of changes to volumes, transforms or views.
    """

    def __init__(self) -> None:
        super().__init__()
        self.listeners: list[Callable[[], None]] = []
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._settle)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.NodeAddedEvent, self._node_added)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._node_leaving)
        self.addObserver(scene, scene.StartCloseEvent, self._closing)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._changed)
        slicer.app.connect("aboutToQuit()", self._closing)
        for node in slicer.util.getNodesByClass("vtkMRMLNode"):
            self._follow(node)

    @staticmethod
    def _events(node: Node) -> list[int]:
        if node.IsA("vtkMRMLVolumeNode"):
            return [vtk.vtkCommand.ModifiedEvent, node.TransformModifiedEvent]
        if node.IsA("vtkMRMLSubjectHierarchyNode"):
            return [node.SubjectHierarchyItemReparentedEvent]
        if (
            any(node.IsA(f"vtkMRML{kind}Node") for kind in ("SliceComposite", "Layout", "ScalarVolumeDisplay"))
            or nodes.role_of(node) == result.ROLE
        ):
            return [vtk.vtkCommand.ModifiedEvent]
        return []

    def _follow(self, node: Node) -> None:
        # A node drops plain observers when it dies, while the mixin would keep its voxels alive.
        if node.IsA("vtkMRMLSliceNode"):
            node.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda view, _: numbers.update(view))
        for event in self._events(node):
            node.AddObserver(event, self._changed)
            self._changed()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _node_added(self, scene: Node, event: str, node: Node) -> None:
        self._follow(node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _node_leaving(self, scene: Node, event: str, node: Node) -> None:
        if nodes.role_of(node) == corrections.ROLE and not scene.IsClosing():
            corrections.undo(node)  # or the scan would lose the user's own transform with it
        if self._events(node):
            self._changed()

    def _closing(self, *_: object) -> None:
        job.end_all("Cancelled, because the scene was closed.")
        outlining.release()
        comparison.close()

    def _changed(self, *_: object) -> None:
        self._timer.start(0)

    def _settle(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            return
        exams.loaded_exams()  # notes each volume's file before saving the scene can change it
        views.hide_misplaced()
        outlining.release(only_if_gone=True)
        for current in result.results():
            current.restore_scales()
        comparison.close_if_empty()
        for listener in list(self.listeners):
            listener()


@cache
def scene_watch() -> SceneWatch:
    return SceneWatch()
