"""Shows a finished evaluation: the verdicts, the summary, the plots and the studies."""

import qt

from ...core.errors import InputError
from ...core.evaluation_record import CONFOUNDED, MEASURE_TITLES, REPORT_FILE, VERDICT_TITLES, Estimate, EvaluatedStudy
from ..widgets import controls, tables
from ..widgets.tables import Cell
from ..worker.job import Cancelled
from ..worker.process import WorkerError
from .finished import Evaluation

_PLOT_SCALE = 0.7
_PLOT_HEIGHT = 345


class EvaluationResults:
    def __init__(self) -> None:
        self._evaluation: Evaluation | None = None
        self._verdicts = controls.Note("evaluationVerdicts")
        self._notes = controls.Note("evaluationNotes")
        self._summary = tables.table("evaluationSummary")
        self._plots = controls.combo_box("evaluationPlots", self._show_plot)
        self._plot = controls.named(qt.QLabel(), "evaluationPlot")
        self._plot_area = qt.QScrollArea()
        self._plot_area.setWidget(self._plot)
        self._plot_area.setFixedHeight(_PLOT_HEIGHT)
        self._studies = tables.table("evaluationStudies")
        self._studies.connect("cellDoubleClicked(int,int)", self._open_study)
        self._status = controls.Note("evaluationStudyStatus")

        self.widget = controls.form(
            self._verdicts.widget,
            self._notes.widget,
            self._summary,
            controls.button("Open the report", "evaluationReport", self._open_report),
            controls.section("Studies", "evaluationStudiesSection", self._studies, self._status.widget),
            controls.section("Plots", "evaluationPlotsSection", self._plots, self._plot_area),
        )
        self.widget.hide()

    def show(self, evaluation: Evaluation | None) -> None:
        self._evaluation = evaluation
        self.widget.setVisible(evaluation is not None)
        if evaluation is None:
            return
        record = evaluation.record
        tell = self._verdicts.warn if CONFOUNDED in evaluation.audit.verdicts.values() else self._verdicts.inform
        tell(_verdict_text(evaluation))
        controls.set_tip(self._verdicts.widget, evaluation.audit.limits)
        left_out = [f"Left out {study}: {reason}" for study, reason in record.failures.items()]
        self._notes.warn(
            "\n".join([*record.notes, *left_out[:3], *(["The report lists more."] if left_out[3:] else [])])
        )

        lines: list[list[Cell]] = [
            [title, *(_estimate(estimates.get(measure)) for estimates in record.summary.values())]
            for measure, title in MEASURE_TITLES.items()
        ]
        tables.fill(self._summary, lines, [f"In the {record.region} at {record.spacing} mm", *record.rows])
        tables.fit_height(self._summary, len(lines), scrolls_sideways=True)

        lines = [[study.id, study.label, *(_study_cell(study, row) for row in record.rows)] for study in record.studies]
        self._studies.setSortingEnabled(False)  # or rows would move while they are filled
        tables.fill(self._studies, lines, ["Study", "Label", *(f"AP {row}" for row in record.rows)])
        tables.fit_height(self._studies, scrolls_sideways=True)
        self._studies.horizontalHeader().setSortIndicator(-1, qt.Qt.AscendingOrder)
        self._studies.setSortingEnabled(True)
        self._status.inform("Double-click a study to see it, under a method's column for that map.")

        plots = {file: title for title, file in record.figures.items()}
        controls.fill(self._plots, plots, next(iter(plots), None))
        self._show_plot()

    def _show_plot(self) -> None:
        file = self._plots.currentData
        picture = qt.QPixmap(str(self._evaluation.folder / file)) if self._evaluation and file else qt.QPixmap()
        if not picture.isNull():
            picture = picture.scaledToWidth(round(picture.width() * _PLOT_SCALE), qt.Qt.SmoothTransformation)
        self._plot.setPixmap(picture)
        self._plot.adjustSize()

    def _open_study(self, line: int, column: int) -> None:
        if self._evaluation is None:
            return
        study, methods = self._studies.item(line, 0).text(), [None, None, *self._evaluation.record.rows]
        evaluation = self._evaluation
        self._status.inform(f"Loading {study}…")
        self._studies.setEnabled(False)  # events go on while the worker converts DICOM
        try:
            result = evaluation.show(study, methods[column])
        except (InputError, WorkerError, Cancelled) as error:
            self._status.warn(str(error))
            return
        finally:
            self._studies.setEnabled(True)
        outline = ", and its lesion outlined in green" if result.lesion else ""
        self._status.inform(f"The views show {study} under {evaluation.record.rows[result.method]}{outline}.")

    def _open_report(self) -> None:
        if self._evaluation:
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._evaluation.folder / REPORT_FILE)))


def _verdict_text(evaluation: Evaluation) -> str:
    """Methods with the same verdict and evidence share a paragraph."""
    audit, sharing = evaluation.audit, dict[str, list[str]]()
    for row, verdict in audit.verdicts.items():
        text = f"{VERDICT_TITLES[verdict]}. {audit.evidence[row].explanation}"
        sharing.setdefault(text, []).append(evaluation.record.rows[row])
    return "\n\n".join(f"{', '.join(titles)}: {text}" for text, titles in sharing.items())


def _estimate(estimate: Estimate | None) -> Cell:
    if estimate is None:
        return "–", "It cannot be computed."
    interval = "" if estimate.low is None else f"95% interval {estimate.low:.3f} to {estimate.high:.3f}. "
    prevalence = "" if estimate.prevalence is None else f" Prevalence {100 * estimate.prevalence:.3g}%."
    return (
        f"{estimate.value:.{3 if estimate.value <= 1 else 1}f}",
        f"{interval}Studies: {estimate.studies}.{prevalence}",
    )


def _study_cell(study: EvaluatedStudy, row: str) -> Cell:
    score = study.scores.get(row)
    return f"{study.ap[row]:.3f}" if row in study.ap else "", "" if score is None else f"Study score {score:.4g}"
