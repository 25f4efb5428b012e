"""An evaluation's plots."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from ...core.evaluation_record import INTENSITY, MEASURE_TITLES
from ...core.method_kinds import METHOD_KINDS
from ..agreement import volumes_of
from ..audit import LesionFree
from ..cohort import SAMPLE_MEASURES, CohortMeasures
from ..ranking import Curve

FIGURE_TITLES = {
    "boxes": "Box plots",
    "curves": "PR and ROC curves",
    "lesions": "Lesions and volumes",
    "audit": "Audit histograms",
}

# Okabe and Ito's palette, which stays distinct under colour blindness.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#B8AE24")
_NORMAL, _ABNORMAL = _COLOURS[0], _COLOURS[4]
_WIDTH = 11


def _short(row: str) -> str:
    return row.upper() if row in METHOD_KINDS and len(row) < 3 else row.capitalize() if row == INTENSITY else row


def _grid(rows: int, columns: int, height: float) -> tuple[Figure, np.ndarray]:
    figure = Figure((_WIDTH, rows * height), dpi=110, layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8.5)
    return figure, grid


def figures(cohort: CohortMeasures, free: LesionFree) -> Iterator[tuple[str, Figure]]:
    """Those of `FIGURE_TITLES` that have something to show."""
    colours = {row: _COLOURS[index % len(_COLOURS)] for index, row in enumerate(cohort.summary)} | {
        INTENSITY: "#777777"
    }
    voxel_level = ("ap_voxel", "auc_voxel") if cohort.pairs else ("ap_per_study", "auc_per_study")
    if measures := [m for m in (*voxel_level, *SAMPLE_MEASURES) if any(m in own for own in cohort.spread.values())]:
        figure, grid = _grid(1, len(measures), 4.2)
        for axes, measure in zip(grid.flat, measures, strict=True):
            _boxes(axes, cohort, measure, colours)
        yield "boxes", figure

    levels = {"Pooled voxels": {row: own.curve for row, own in cohort.pooled.items()}, "Studies": cohort.study_curves}
    if levels := {title: curves for title, curves in levels.items() if curves}:
        figure, grid = _grid(1, 2 * len(levels), 3.1 if len(levels) > 1 else 4.2)
        for (title, curves), (left, right) in zip(levels.items(), grid.reshape(-1, 2), strict=True):
            _curves(left, right, title, curves, colours)
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=8, frameon=False)
        yield "curves", figure

    if cohort.operating_points:
        figure, grid = _grid(1, 2, 4.2)
        _sensitivity_curves(grid[0, 0], cohort, colours)
        _volumes(grid[0, 1], cohort, colours)
        yield "lesions", figure

    methods = [row for row in cohort.summary if row != INTENSITY]
    if methods:
        figure, grid = _grid(len(methods), 3, 2.0)
        for row, panels in zip(methods, grid, strict=True):
            _audit_row(panels, row, cohort, free)
        yield "audit", figure


def _boxes(axes: Axes, cohort: CohortMeasures, measure: str, colours: Mapping[str, str]) -> None:
    spread = {row: own[measure] for row, own in cohort.spread.items() if measure in own}
    rows, drawn = list(spread), measure in SAMPLE_MEASURES
    parts = axes.boxplot(
        list(spread.values()),
        whis=(2.5, 97.5) if drawn else 1.5,
        showfliers=not drawn,
        patch_artist=True,
        widths=0.6,
        medianprops={"color": "black"},
        flierprops={"markersize": 3},
    )
    for box, row in zip(parts["boxes"], rows, strict=True):
        box.set(facecolor=colours[row], alpha=0.75)
    axes.set_xticks(range(1, len(rows) + 1), map(_short, rows), rotation=30, ha="right", rotation_mode="anchor")
    axes.set_title(MEASURE_TITLES[measure], fontsize=11)
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if max(low, 0) - 1e-9 <= tick <= min(high, 1) + 1e-9])
    step = 0.06 * (high - low)
    for test in (test for test in cohort.comparisons if test.measure == measure and test.significant):
        left, right = rows.index(test.first) + 1, rows.index(test.second) + 1
        axes.plot([left, left, right, right], high + step * np.array([0, 0.25, 0.25, 0]), "black", linewidth=0.8)
        axes.text((left + right) / 2, high + 0.4 * step, test.mark, ha="center", va="center")
        high += step
    axes.set_ylim(low, high)


def _curves(left: Axes, right: Axes, title: str, curves: Mapping[str, Curve], colours: Mapping[str, str]) -> None:
    for row, curve in curves.items():
        recall, precision = np.r_[0, curve.recall], np.r_[curve.precision[0], curve.precision]
        left.step(recall, precision, where="pre", color=colours[row], label=_short(row))
        right.plot(np.r_[0, curve.false_rate, 1], np.r_[recall, 1], color=colours[row])
    right.plot([0, 1], [0, 1], ":", color="#999999", linewidth=0.8)
    for axes, kind, x, y in ((left, "PR", "Recall", "Precision"), (right, "ROC", "False positive rate", "Recall")):
        axes.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.set_title(f"{title}: {kind}", fontsize=11)


def _logarithmic_from_one(axes: Axes, names: str) -> None:
    for name in names:
        getattr(axes, f"set_{name}scale")("symlog", linthresh=1, linscale=0.4)
        axis = getattr(axes, f"{name}axis")
        axis.set_major_locator(FixedLocator([0, *np.outer(10 ** np.arange(4), (1, 2, 5)).flat]))
        axis.set_major_formatter("{x:g}")


def _sensitivity_curves(axes: Axes, cohort: CohortMeasures, colours: Mapping[str, str]) -> None:
    for row, points in cohort.operating_points.items():
        false, found = np.array([(0, 0), *((p.false_findings_per_patient, p.lesion_sensitivity) for p in points)]).T
        axes.step(false, found, where="post", color=colours[row], label=_short(row))
        at_threshold = (
            cohort.summary[row][name].value for name in ("false_findings_per_patient", "lesion_sensitivity")
        )
        axes.plot(*at_threshold, "o", color=colours[row], clip_on=False)
    _logarithmic_from_one(axes, "x")
    axes.set(xlabel=MEASURE_TITLES["false_findings_per_patient"], ylabel="Lesion sensitivity", ylim=(-0.02, 1.02))
    axes.set_xlim(-0.02, max(axes.get_xlim()[1], 1))
    axes.set_title("Sensitivity against false findings", fontsize=11)
    axes.legend(frameon=False)


def _volumes(axes: Axes, cohort: CohortMeasures, colours: Mapping[str, str]) -> None:
    volumes = {row: volumes_of(cohort.studies, row) for row in cohort.operating_points}
    limits = 0, 1.5 * max(1, *(pairs.max() for pairs in volumes.values()))
    axes.plot(limits, limits, ":", color="#999999", linewidth=0.8)
    for row, pairs in volumes.items():
        axes.plot(*pairs.T, "o", color=colours[row], markersize=4, alpha=0.75, clip_on=False)
    _logarithmic_from_one(axes, "xy")
    axes.set(xlabel="Mask, ml", ylabel="Findings, ml", xlim=limits, ylim=limits)
    axes.set_title("Volume of each study", fontsize=11)


def _audit_row(panels: np.ndarray, row: str, cohort: CohortMeasures, free: LesionFree) -> None:
    groups = {
        label: np.array(
            [study.rows[row].score for study in cohort.studies if study.label == label and row in study.rows]
        )
        for label in ("healthy", "pathological")
    }
    _histograms(panels[0], f"{_short(row)}: study scores", groups)
    without = free.rescored[row] if np.isfinite(free.rescored[row][free.truth]).any() else free.masked[row]
    groups = {"healthy": without[~free.truth], "pathological": without[free.truth]}
    _histograms(panels[1], "The same without the lesions", groups)
    pooled = cohort.pooled.get(row)
    groups = {"not lesion": pooled.other_scores, "lesion": pooled.lesion_scores} if pooled else {}
    _histograms(panels[2], "Voxels of the pathological studies", groups)


def _histograms(axes: Axes, title: str, groups: Mapping[str, np.ndarray]) -> None:
    axes.set_title(title, fontsize=10, loc="left")
    known = {name: values[np.isfinite(values)] for name, values in groups.items()}
    everything = np.concatenate([np.empty(0), *known.values()])
    if not len(everything):
        axes.text(0.5, 0.5, "cannot be computed", ha="center", color="#777777")
        axes.set_axis_off()
        return
    many = len(everything) > 1000
    low, high = np.quantile(everything, (0.01, 0.998) if many else (0, 1))
    bins = np.histogram_bin_edges([low, high], 50 if many else 20)
    if low > 0 and high > 100 * low:
        bins = np.geomspace(low, high, len(bins))
        axes.set_xscale("log")
        axes.minorticks_off()
    for (name, values), colour in zip(known.items(), (_NORMAL, _ABNORMAL), strict=True):
        counts = np.histogram(values.clip(bins[0], bins[-1]), bins)[0]
        axes.stairs(counts, bins, fill=True, color=colour, alpha=0.55, label=f"{name} ({len(values):,})")
    axes.locator_params("y", integer=True, nbins=4)
    axes.margins(y=0.3)
    axes.legend(fontsize=8, frameon=False, ncols=2, loc="upper center", borderaxespad=0)
