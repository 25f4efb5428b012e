"""Saves the report, or exports the reviewed findings."""

import itertools
from pathlib import Path

import qt

from ..logic import Logic
from ..scene import result_saving
from ..scene.result import Result
from ..widgets import controls
from ..widgets.job_button import JobButton
from ..worker import stored_results
from ..worker.job import Job


class ExportButtons:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._result: Result | None = None
        self._report = JobButton("Save report…", "report", self._start_report, self._reported)
        self._export = JobButton("Export…", "export", self._start_export, self._exported)
        controls.set_tip(self._export.button, "The accepted findings for ITK-SNAP, Slicer and DICOM, with the report")
        self._identify = controls.named(qt.QCheckBox("Name the study in the report"), "identify")
        self._dicom = controls.named(qt.QCheckBox("DICOM SEG and PDF"), "dicomSeg", "For a study that came as DICOM")
        buttons = controls.row(self._report.widget, self._export.widget)
        self.widget = controls.form(buttons, controls.row(self._identify, self._dicom))

    def set_result(self, result: Result | None) -> None:
        self._result = result
        has_dicom = bool(result and (result_saving.dicom_files(result) or stored_results.is_of_dicom(result)))
        self._dicom.setEnabled(has_dicom)
        self._dicom.setChecked(has_dicom)
        self._identify.setChecked(False)
        self._report.clear()
        self._export.clear()

    def packages_ready(self) -> bool:
        return self._export.packages_ready()

    def cancel(self) -> None:
        self._report.cancel()
        self._export.cancel()

    def _start_report(self) -> Job | None:
        file = qt.QFileDialog.getSaveFileName(self.widget, "Save the report", "report.html", "Web page (*.html)")
        if not (file and self._result and self._report.packages_ready()):
            return None
        return self._logic.saveReport(self._result, file, identify=self._identify.checked)

    def _reported(self, job: Job[Path]) -> None:
        self._report.status.inform(f"Wrote {job.wait()}")
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(job.wait())))

    def _start_export(self) -> Job | None:
        parent = qt.QFileDialog.getExistingDirectory(self.widget, "Export into a new folder in")
        if not (parent and self._result and self._export.packages_ready()):
            return None
        folders = (Path(parent, f"SimpleBAD-export-{number}") for number in itertools.count(1))
        folder = next(folder for folder in folders if not folder.exists())
        return self._logic.export(self._result, folder, dicom=self._dicom.checked, identify=self._identify.checked)

    def _exported(self, job: Job[Path]) -> None:
        named = " Its DICOM files name the patient." if any(job.wait().glob("*.dcm")) else ""
        self._export.status.inform(f"Wrote {job.wait()}.{named}")
        if job.failures:
            self._export.notices.warn("\n".join(f"{failure.study}: {failure.message}" for failure in job.failures))
