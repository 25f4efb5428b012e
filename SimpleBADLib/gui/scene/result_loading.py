"""Turns the files that `detect` wrote into a Result in the scene."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import slicer

from ...core.method_kinds import METHOD_KINDS
from ...core.review import ReportNotes
from ...core.study_record import (
    EXAMINED_FILE,
    FINDINGS_FILE,
    NORMAL_RANGES_FILE,
    DisplayScale,
    StudyRecord,
    examined_file,
    map_file,
)
from . import corrections, exams, geometry, nodes, result, template_outline, volume_files
from .nodes import Node, Volume
from .result import Result

_OPACITY = 0.6
_SHADE = (0.15, 0.35, 1.0, 1.0)
_OUTLINE_COLOUR = (0.3, 1.0, 0.3)


def load_result(folder: Path, scans: Mapping[str, Volume]) -> Result:
    """`scans` are the volumes, by sequence, that the files were computed from, as they are displayed.

    The result replaces any earlier one of the same study.
    """
    record = StudyRecord.load(folder)
    used = {sequence: scans[sequence] for sequence in record.sequences}
    record.sequences = {sequence: scan.GetName() for sequence, scan in used.items()}
    # Everything is read before the scene is touched, so a bad file leaves nothing behind.
    maps = {
        method: volume_files.read_detached(folder / map_file(method), slicer.vtkMRMLScalarVolumeNode())
        for method in record.scales
    }
    files = {"": folder / EXAMINED_FILE}  # by any map, and then by those methods that examined less
    files |= {method: file for method in maps if (file := folder / examined_file(method)).exists()}
    examined = {
        method: volume_files.read_detached(file, slicer.vtkMRMLLabelMapVolumeNode()) for method, file in files.items()
    }
    labels = notes = ranges = None
    if record.findings is not None and (folder / FINDINGS_FILE).exists():
        labels = volume_files.read_detached(folder / FINDINGS_FILE, slicer.vtkMRMLLabelMapVolumeNode())
        notes = ReportNotes.load(folder)
    else:
        record.findings = None
    if (folder / NORMAL_RANGES_FILE).exists():
        ranges = volume_files.read_detached(folder / NORMAL_RANGES_FILE, slicer.vtkMRMLVectorVolumeNode())

    exam = exams.exam_of(used[record.reference])
    for earlier in result.all_results():
        if not earlier.scans or earlier.exam == exam or any(scan in used.values() for scan in earlier.scans.values()):
            earlier.remove()

    new = Result(nodes.add(slicer.vtkMRMLScriptedModuleNode(), result.ROLE, "SimpleBAD result"))
    new.keep_document("record", record)
    if notes:
        new.keep_document("notes", notes)
    method = min(maps, key=lambda name: METHOD_KINDS[name].display_rank)
    new.set_display(method=method, opacity=_OPACITY, visible=True, shaded=True)
    _add_nodes(new, used, maps, examined, labels, ranges, exam)
    new.set_corrected(True)
    new.placements.record(maps[method], used, geometry.swap_ras_lps(record.transforms[record.reference]))
    return new


def _add_nodes(
    new: Result,
    scans: Mapping[str, Volume],
    maps: Mapping[str, Volume],
    examined: Mapping[str, Volume],
    labels: Volume | None,
    ranges: Volume | None,
    exam: exams.Exam,
) -> None:
    record, tree = new.record, nodes.hierarchy()
    folder = tree.CreateFolderItem(exam.item or tree.GetSceneItemID(), f"SimpleBAD: {exam.title}")
    tree.SetItemAttribute(folder, result.FOLDER_ATTRIBUTE, "1")
    study = exam.date or exam.title

    # The files are in world coordinates. Under the reference's linear transform they follow it when it changes.
    parent = corrections.users_transform(scans[record.reference])
    to_world = geometry.linear_to_world(parent)
    if to_world is None:
        parent, to_world = None, np.eye(4)
    to_local = np.linalg.inv(to_world)

    def keep(kind: str, node: Node, name: str = "") -> None:
        new.refer(kind, node, name)
        nodes.put_in_folder(folder, node)
        if kind != "correction":
            node.SetAndObserveTransformNodeID(nodes.id_of(parent))

    for volume in filter(None, [*maps.values(), *examined.values(), labels]):
        geometry.set_ijk_to_local(volume, to_local @ geometry.ijk_to_local(volume))
    heat = _colour_table("SimpleBAD scores", [(1.0, step / 255, 0.0, 1.0) for step in range(256)])
    shade = _colour_table("SimpleBAD examined", [_SHADE, (0.0, 0.0, 0.0, 0.0)], ["not examined", "examined"])
    for kind, table in (("heat", heat), ("shade", shade)):
        new.refer(kind, table)
        nodes.put_in_folder(folder, table)
    for method, volume in maps.items():
        keep("map", nodes.add(volume, "map", f"{method.upper()} map, {study}"), method)
        _style_map(volume, record.scales[method], heat, f"{method.upper()}, {study}")
    for method, volume in examined.items():
        name = f"Examined by {method.upper()}" if method else "Examined region"
        keep("examined", nodes.add(volume, "examined", f"{name}, {study}"), method)
        volume.CreateDefaultDisplayNodes()
        volume.GetDisplayNode().SetAndObserveColorNodeID(shade.GetID())

    from_template = {sequence: geometry.swap_ras_lps(record.transforms[sequence]) for sequence in scans}
    to_reference = from_template[record.reference]
    if labels:
        keep("findings", nodes.add(labels, "findings", f"Findings, {study}"))
    if ranges:
        geometry.set_ijk_to_local(ranges, to_local @ to_reference @ geometry.ijk_to_local(ranges))
        keep("ranges", nodes.add(ranges, "ranges", f"Normal ranges, {study}"))
    outline = template_outline.create_outline(
        to_local @ to_reference, "outline", f"Template outline, {study}", _OUTLINE_COLOUR
    )
    outline.GetDisplayNode().SetVisibility(False)
    keep("outline", outline)
    for sequence, scan in scans.items():
        new.refer("scan", scan, sequence)
        shift = to_reference @ np.linalg.inv(from_template[sequence])
        if not np.allclose(shift, np.eye(4), atol=1e-6):
            keep("correction", corrections.create(scan, shift, f"{sequence} to {record.reference}, {study}"), sequence)


def _colour_table(name: str, colours: list[tuple[float, float, float, float]], labels: list[str] | None = None) -> Node:
    table = slicer.vtkMRMLColorTableNode()
    table.SetTypeToUser()
    table.SetHideFromEditors(False)  # or the Save dialog would leave it out
    table.SetNumberOfColors(len(colours))
    table.GetLookupTable().SetTableRange(0, len(colours) - 1)
    for index, colour in enumerate(colours):
        table.SetColor(index, labels[index] if labels else str(index), *colour)
    return nodes.add(table, "colours", name)


def _style_map(volume: Volume, scale: DisplayScale, colours: Node, title: str) -> None:
    display = slicer.vtkMRMLScalarVolumeDisplayNode()  # a default one would first compute the map's histogram
    display.SetAndObserveColorNodeID(colours.GetID())
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(scale.threshold, scale.maximum)
    display.SetAutoThreshold(False)
    display.SetThreshold(scale.threshold, float(np.finfo(np.float32).max))
    display.SetApplyThreshold(True)
    volume.SetAndObserveDisplayNodeID(slicer.mrmlScene.AddNode(display).GetID())
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(volume)
    legend.SetTitleText(title)
    legend.SetLabelFormat("%.1f" if scale.maximum < 100 else "%.0f")  # shorter labels get a huge font
    legend.SetNumberOfLabels(3)
    legend.SetSize(0.12, 0.4)
    legend.SetPosition(0.97, 0.82)
    for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
        text.SetFontSize(12)
