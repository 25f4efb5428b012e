"""Does one verb twice in the test host: first with no worker, then with the one that is left."""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import slicer
from PySide6 import QtCore, QtTest

from SimpleBADLib.cli.terminal import print_json
from SimpleBADLib.core.progress import Progress
from SimpleBADLib.core.study_record import StudyRecord
from Testing.host.application import Host, install_stand_ins
from Testing.host.display import start_virtual_display

from ..observing import ROOT, span

_SWITCHES = 10

work, folder = json.loads(sys.argv[1]), Path(sys.argv[2])
options = work["options"]
install_stand_ins()
with span("importing"):
    importlib.import_module("SimpleBADLib.gui.panel")

from SimpleBADLib.gui.scene import result_loading, views, volume_files  # noqa: E402
from SimpleBADLib.gui.worker import job, process  # noqa: E402
from Testing.gui.user import User  # noqa: E402


def draw():
    user.settle()
    assert all(view.logic.GetNthLayerVolumeNode(2) for view in host.views.values()), "No outlines are shown."


def load_patient(name):
    """Each name counts as another patient."""
    (folder / name).symlink_to(work["scans"])
    logic = slicer.app.applicationLogic().GetModuleLogic("Volumes")
    scans = {file.stem: logic.AddArchetypeVolume(str(file), file.stem, 4) for file in (folder / name).glob("*.nrrd")}
    user.settle()
    return scans


def detect(name):
    scans = load_patient(name)
    if name == "cold":  # as if the user had clicked the moment the study was loaded
        process.end_idle()
    elif name == "ready":
        process.end_idle()
        process.warm_up()
        user.logic.inspect(work["source"]).wait()  # it is answered once the engine has loaded
    with span(name):
        print_json(Progress("Writing the volumes", 0, 1))
        user.click("compute")
        print_json(Progress("Starting", 0, 1))
        (running,) = job._running
        running.listen(lambda event: print_json(_as_the_user_waits(event)))
        result = running.wait()
        draw()
    assert result.scans == scans, f"The panel matched {list(result.scans)} of {list(scans)}."


def _as_the_user_waits(event):
    is_last = isinstance(event, Progress) and event.done == event.total
    return Progress("Loading and showing", 0, 1) if is_last else event


def redraw(step):
    for view in host.views.values():
        view.node.SetSliceOffset(view.node.GetSliceOffset() + (1 if step else -1))


def time_switches(changes):
    for name, change in changes.items():
        for step in (0, 1):
            change(step)
            draw()
        with span(name):
            for step in range(_SWITCHES):
                change(step % 2)
                draw()


def switch():
    user.click("showMap")
    time_switches(
        {
            "redraw": redraw,
            "method": lambda step: user["method"].setCurrentIndex(step),
            "sequence": lambda step: user["background"].setCurrentIndex(step),
            "threshold": lambda step: user["threshold"].setValue(30 + 10 * step),
        }
    )


def review(source):
    """A worklist of two copies of a study, each with 50 findings."""
    from ..crowded_result import crowd

    slicer.mrmlScene.Clear()
    (folder / "plain").mkdir()
    for name in ("T1", "T1ce", "T2", "FLAIR"):  # Slicer would not load the diffusion series by itself
        for file in source.glob(f"{name}.nii.gz"):
            shutil.copy(file, folder / "plain")
    first = user.logic.detectFiles(folder / "plain", None, folder / "cohort" / "first").wait()
    missed = min(crowd(first), key=lambda finding: finding.volume_ml)
    shutil.copytree(first, first.with_name("second"))
    with span("loading scans"):
        files = StudyRecord.load(first).sequences
        views.show_scan([volume_files.load_scan(Path(file), name) for name, file in files.items()][-1], fit=True)
        user.settle()
    worklist = host.widget.panel.review.worklist
    worklist.open(first.parent)
    user.wait_until(lambda: not worklist.is_reading_ahead)
    user.wait_for_jobs()
    with span("next study"):
        user["nextStudy"].click()
        draw()
    time_switches(
        {
            "redraw with findings": redraw,
            "finding": lambda step: user["nextFinding"].click(),
            "sensitivity": lambda step: user["sensitivity"].setValue(22 + 2 * step),
        }
    )
    user.logic.display(user.result, over=missed.shown_on or next(iter(missed.deviations)))
    user.click("addFinding")
    user.wait_for_jobs()
    views.jump_to(point := user.result.from_template(missed.peak_mni), 150)
    place = user.place_of(point)
    with span("adding"):
        QtTest.QTest.mouseClick(host.views["Red"], QtCore.Qt.LeftButton, pos=place)
        job._running[0].wait()
        draw()


def start(out):
    logic, verb, source = user.logic, work["verb"], work["source"]
    if verb == "export":
        return logic.export(user.result, out, **options)
    if verb == "evaluate":
        return logic.evaluate(source, out=out, **options)
    return logic.makeDemo(out, **options) if verb == "demo" else getattr(logic, verb)(source, out, **options)


server = start_virtual_display()
host = Host(ROOT / "SimpleBAD", folder / "home")
host.application.processEvents()
with span("opening"):
    host.open_panel()
    user = User(host, [])
if work["verb"] == "detect":
    if "model" in options:
        host.widget.panel.review.use_model(Path(options["model"]))
    for name in ("cold", "warm", "ready"):
        detect(name)
    if "model" in options:
        switch()
    review(Path(work["source"]).with_name("metastases"))
else:
    if work["verb"] == "export":
        result_loading.load_result(Path(work["source"]), load_patient("patient"))
    process.end_idle()
    for name in ("cold", "warm"):
        with span(name):
            start(folder / name).listen(print_json).wait()
host.announce_quit()
os._exit(0)  # VTK's and Qt's objects cannot be torn down in the interpreter's arbitrary order
