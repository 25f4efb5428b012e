"""Turns the files that `detect` wrote into a Result in the scene."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import slicer

from ...core.method_kinds import METHOD_KINDS
from ...core.review import ReportNotes
from ...core.study_record import (
    CANDIDATES_FILE,
    ENHANCING_FILE,
    EXAMINED_FILE,
    FINDINGS_FILE,
    NORMAL_RANGES_FILE,
    RESOLVED_FILE,
    DisplayScale,
    StudyRecord,
    examined_file,
    map_file,
    prior_file,
    subtraction_file,
)
from . import corrections, exams, geometry, nodes, result, template_outline, volume_files
from .carrying_over import EarlierReview
from .nodes import Node, Volume
from .result import Result

# The label images that are kept as they are, with each one's role and title.
KEPT_LABELS = {
    FINDINGS_FILE: ("findings", "Findings"),
    ENHANCING_FILE: ("enhancing", "Enhancing parts"),
    RESOLVED_FILE: ("resolved", "Resolved findings"),
}

_OPACITY = 0.6
_TEMPLATE_COLOUR = (0.3, 1.0, 0.3)
_LEGEND_CHARACTERS = 12


def prior_images(record: StudyRecord) -> dict[str, tuple[str, str]]:
    """The role and the sequence of each, by its file."""
    files = {"prior": prior_file, "subtraction": subtraction_file}
    compared = record.prior.sequences if record.prior else {}
    return {file_of(name): (role, name) for role, file_of in files.items() for name in compared}


def volumes_to_read(folder: Path, record: StudyRecord) -> dict[str, type]:
    """The class of node for each file of a result, by its name."""
    labels = [*map(examined_file, record.scales), *KEPT_LABELS, CANDIDATES_FILE]
    optional = dict.fromkeys(labels, slicer.vtkMRMLLabelMapVolumeNode) | {
        NORMAL_RANGES_FILE: slicer.vtkMRMLVectorVolumeNode
    }
    optional |= dict.fromkeys(prior_images(record), slicer.vtkMRMLScalarVolumeNode)
    required = dict.fromkeys(map(map_file, record.scales), slicer.vtkMRMLScalarVolumeNode)
    required[EXAMINED_FILE] = slicer.vtkMRMLLabelMapVolumeNode
    return required | {name: kind for name, kind in optional.items() if (folder / name).exists()}


def load_result(folder: Path, scans: Mapping[str, Volume], volumes: Mapping[str, Volume] | None = None) -> Result:
    """`scans` are the volumes, by sequence, that the files were computed from, as they are displayed.

    `volumes` are those of `volumes_to_read`, if they were read ahead. The result replaces any earlier one of the same
    study, and takes over its review.
    """
    record = StudyRecord.load(folder)
    used = {sequence: scans[sequence] for sequence in record.sequences}
    record.sequences = {sequence: scan.GetName() for sequence, scan in used.items()}
    # Everything is read before the scene is touched, so a bad file leaves nothing behind.
    volumes = volumes or {
        name: volume_files.read_detached(folder / name, kind())
        for name, kind in volumes_to_read(folder, record).items()
    }
    record.findings = record.findings if FINDINGS_FILE in volumes else None
    notes = None if record.findings is None else ReportNotes.load(folder)

    exam, review, segmentation = exams.exam_of(used[record.reference]), None, None
    for earlier in result.all_results():
        if not earlier.scans or earlier.exam == exam or any(scan in used.values() for scan in earlier.scans.values()):
            if found := EarlierReview.of(earlier, used):
                review, segmentation = found, earlier.segmentation
            earlier.remove()

    new = Result(nodes.add(slicer.vtkMRMLScriptedModuleNode(), result.ROLE, "SimpleBAD result"))
    new.keep_document("record", record)
    if notes:
        new.keep_document("notes", notes)
    method = min(record.scales, key=lambda name: METHOD_KINDS[name].display_rank)
    new.set_display(method=method, opacity=_OPACITY, visible=record.findings is None, shaded=True, outlined=True)
    _add_nodes(new, used, volumes, exam)
    new.set_corrected(True)
    new.placements.record(new.maps[method], used, geometry.swap_ras_lps(record.transforms[record.reference]))
    if review and review.carry_to(new):
        nodes.remove(segmentation)  # the new one has its edits
    return new


def _add_nodes(new: Result, scans: Mapping[str, Volume], volumes: Mapping[str, Volume], exam: exams.Exam) -> None:
    record, tree, study = new.record, nodes.hierarchy(), exam.date or exam.title
    folder = tree.CreateFolderItem(exam.item or tree.GetSceneItemID(), f"SimpleBAD: {exam.title}")
    tree.SetItemAttribute(folder, result.FOLDER_ATTRIBUTE, "1")

    # The files are in world coordinates. Under the reference's linear transform they follow it when it changes.
    parent = corrections.users_transform(scans[record.reference])
    to_world = geometry.linear_to_world(parent)
    if to_world is None:
        parent, to_world = None, np.eye(4)
    from_template = {sequence: geometry.swap_ras_lps(record.transforms[sequence]) for sequence in scans}
    to_reference = from_template[record.reference]
    template_to_local = np.linalg.inv(to_world) @ to_reference
    template_to_maps = from_template[record.map_sequence] if record.map_sequence else np.eye(4)

    def keep(kind: str, node: Node, name: str = "") -> Node:
        new.refer(kind, node, name)
        nodes.put_in_folder(folder, node)
        if node.IsA("vtkMRMLDisplayableNode") and kind != "correction":
            node.SetAndObserveTransformNodeID(nodes.id_of(parent))
        return node

    def keep_volume(file: str, role: str, title: str, name: str = "", space: np.ndarray = template_to_maps) -> Volume:
        volume = volumes[file]
        geometry.set_ijk_to_local(volume, template_to_local @ np.linalg.inv(space) @ geometry.ijk_to_local(volume))
        return keep(role, nodes.add(volume, role, f"{title}, {study}"), name)

    heat = keep("heat", nodes.colour_table("SimpleBAD scores", [(1.0, step / 255, 0.0, 1.0) for step in range(256)]))
    keep_volume(EXAMINED_FILE, "examined", "Examined region")
    for method, scale in record.scales.items():
        _style_map(keep_volume(map_file(method), "map", f"{method.upper()} map", method), scale, heat, method, study)
        if examined_file(method) in volumes:
            keep_volume(examined_file(method), "examined", f"Examined by {method.upper()}", method)
    for file in KEPT_LABELS.keys() & volumes.keys():
        keep_volume(file, *KEPT_LABELS[file])
    if CANDIDATES_FILE in volumes and FINDINGS_FILE in volumes:
        findings, candidates = (slicer.util.arrayFromVolume(volumes[file]) for file in (FINDINGS_FILE, CANDIDATES_FILE))
        if RESOLVED_FILE in volumes:
            findings = np.where(findings, findings, slicer.util.arrayFromVolume(volumes[RESOLVED_FILE]))
        slicer.util.updateVolumeFromArray(volumes[CANDIDATES_FILE], np.where(findings, findings, candidates))
        keep_volume(CANDIDATES_FILE, "outlines", "Findings and candidates")
    for file, (role, sequence) in prior_images(record).items():
        if file in volumes:
            keep_volume(file, role, "", sequence, to_reference).SetName(f"{role.capitalize()} {sequence} for {study}")
    if NORMAL_RANGES_FILE in volumes:
        ranges = keep_volume(NORMAL_RANGES_FILE, "ranges", "Normal ranges", space=np.eye(4))
        # The default storage node writes only 1 or 3 components, and would keep the whole scene from being saved.
        ranges.SetAndObserveStorageNodeID(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLNRRDStorageNode").GetID())

    outline = template_outline.create_outline(
        template_to_local, "outline", f"Template outline, {study}", _TEMPLATE_COLOUR, False
    )
    keep("outline", outline)
    for sequence, scan in scans.items():
        new.refer("scan", scan, sequence)
        shift = to_reference @ np.linalg.inv(from_template[sequence])
        if not np.allclose(shift, np.eye(4), atol=1e-6):
            keep("correction", corrections.create(scan, shift, f"{sequence} to {record.reference}, {study}"), sequence)


def _style_map(volume: Volume, scale: DisplayScale, colours: Node, method: str, study: str) -> None:
    display = slicer.vtkMRMLScalarVolumeDisplayNode()  # a default one would first compute the map's histogram
    display.SetAndObserveColorNodeID(colours.GetID())
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(scale.threshold, scale.maximum)
    display.SetAutoThreshold(False)
    display.SetThreshold(scale.threshold, float(np.finfo(np.float32).max))
    display.SetApplyThreshold(True)
    volume.SetAndObserveDisplayNodeID(slicer.mrmlScene.AddNode(display).GetID())
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(volume)
    study = study if len(study) <= _LEGEND_CHARACTERS else f"...{study[3 - _LEGEND_CHARACTERS :]}"
    legend.SetTitleText(f"{method.upper()}\n{study}")
    legend.SetLabelFormat("%5.1f" if scale.maximum < 100 else "%5.0f")  # shorter labels get a huge font
    legend.SetNumberOfLabels(3)
    legend.SetSize(0.09, 0.25)
    legend.SetPosition(0.97, 0.05)
    for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
        text.SetFontSize(8)
