"""Training and detection for the panel and for scripts. Slicer scripts call it, hence the camelCase."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import slicer

from ..core import options, sequences
from ..core.atomic import refuse_existing, replacing_file
from ..core.errors import InputError
from ..core.method_kinds import default_methods
from ..core.model_card import ModelCard, TrainingLog, private_folder
from ..core.options import DemoOptions, DetectOptions, EvaluateOptions, ExportOptions, TrainOptions
from ..core.sequence_kinds import SEQUENCE_KINDS
from ..core.series_choice import CONTRAST_UNSTATED
from ..core.study_record import REPORT_FILE, Finding, StudyRecord
from .demo import Demo, demo_cache
from .evaluation.finished import Evaluation
from .scene import (
    comparison,
    corrections,
    dicom_database,
    drawings,
    exams,
    geometry,
    nodes,
    prior_views,
    review_files,
    template_outline,
    views,
    volume_files,
)
from .scene.findings import Findings
from .scene.nodes import Node, Volume
from .scene.priors import Prior, priors_of
from .scene.result import Result, results
from .scene.result_loading import load_result
from .scene.result_saving import copy_dicom, save_result
from .scene.watch import scene_watch
from .worker import dependencies, inspection, outlining, process, stored_results
from .worker.arguments import PathLike, Scans, absolute, as_files, as_flags, as_input, as_prior, write_cohort
from .worker.job import Job
from .worker.stored_results import StoredResult

_DEMO_STUDIES = 12


class Logic:
    """Each long method starts the worker and returns its Job. Further keywords are the command line's options."""

    def __init__(self) -> None:
        super().__init__()
        scene_watch()

    def missingPackages(self, engine: str = "torch") -> list[str]:
        return dependencies.missing(engine)

    def installPackages(self, engine: str = "torch") -> None:
        """Installs what is missing, without asking."""
        if missing := dependencies.missing(engine):
            dependencies.install(missing)

    def detect(
        self,
        scans: Scans,
        model: PathLike | None = None,
        start: Node | None = None,
        mixStudies: bool = False,
        contrastUnstated: Sequence[Volume] = (),
        prior: Prior | Scans | PathLike | None = None,
        **choices: object,
    ) -> Job[Result]:
        """Computes one study's maps into the scene. Paths among `scans` are loaded first.

        `contrastUnstated` are the T1 and its rivals, if their voxels must tell which is before and after contrast.
        `prior` is an earlier exam to compare with: its scans, its folder, or one of `priorExams`.
        """
        card = _card_for(model, choices)
        choices = {"normal_ranges": True, "maps_only": True} | choices
        named = {sequences.canonical_name(name): scan for name, scan in scans.items() if scan is not None}
        volumes = {name: _as_volume(scan) for name, scan in named.items() if not card or name in card.sequences}
        if not volumes:
            raise InputError(f"Choose a volume for at least one of {', '.join(sequences_of(card))}.")
        _check_one_study(volumes, mixStudies)
        unstated = list(contrastUnstated) if contrastUnstated and contrastUnstated[0] is volumes.get("T1") else []
        sent: dict[Path, Volume] = {}
        every = [*volumes.values(), *unstated]
        placements = _placements(every)

        def arguments(scratch: Path) -> list[str]:
            process.warm_up()  # it loads while the volumes are written
            if start is not None:
                template_outline.write_start(start, scratch / "start.tfm")
                choices["start"] = scratch / "start.tfm"
            choices["prior"] = as_prior(prior, scratch)
            files = as_files(volumes, scratch / "study")
            rivals = [as_files({"T1": one}, scratch / str(index))["T1"] for index, one in enumerate(unstated[1:])]
            sent.update(zip([*files.values(), *rivals], [*volumes.values(), *unstated[1:]], strict=True))
            inputs = [f"{name}={file}" for name, file in files.items()]
            inputs += [f"{CONTRAST_UNSTATED}={file}" for file in ([files["T1"], *rivals] if unstated else [])]
            return ["detect", *inputs, *as_flags(DetectOptions, scratch / "result", **choices)]

        def collect(scratch: Path) -> Result:
            if not all(map(slicer.mrmlScene.IsNodePresent, every)):
                raise InputError("A volume was removed during the computation, so the maps were discarded.")
            if not np.allclose(_placements(every), placements, atol=0.01):
                raise InputError("A volume was moved during the computation. Compute the maps again.")
            by_file = {file.resolve(): volume for file, volume in sent.items()}
            used = StudyRecord.load(scratch / "result").sequences
            result = load_result(
                scratch / "result", {name: by_file[Path(file).resolve()] for name, file in used.items()}
            )
            result.node.SetParameter("contrastJudged", str(bool(unstated)))
            return result

        return Job(arguments, collect, engine=choices["engine"])

    def detectFiles(
        self,
        source: Scans | PathLike,
        model: PathLike | None,
        out: PathLike,
        prior: Prior | Scans | PathLike | None = None,
        **choices: object,
    ) -> Job[Path]:
        """Writes the maps of a study or cohort into `out`, and leaves the scene alone. See the job's `failures`."""
        _card_for(model, choices)
        folder = absolute(out)
        flags = as_flags(DetectOptions, folder, **choices)

        def arguments(scratch: Path) -> list[str]:
            earlier = DetectOptions(prior=as_prior(prior, scratch)).as_flags()
            return ["detect", *as_input(source, scratch), *flags, *earlier]

        return Job(arguments, lambda _: folder, [folder], choices["engine"])

    def priorExams(self, scan: Volume) -> list[Prior]:
        """Those in the scene or the DICOM database that may be earlier ones of that volume's patient, latest first."""
        return list(priors_of(exams.exam_of(scan)).values())

    def results(self) -> list[Result]:
        """Those in the scene."""
        return results()

    def findings(self, result: Result) -> Findings:
        return Findings(result)

    def addFinding(
        self, result: Result, point: Sequence[float] | np.ndarray, sequence: str | None = None
    ) -> Job[Finding]:
        """Outlines the lesion at a world position on a sequence, by default the one shown, and accepts it."""
        shown = next(name for name, scan in result.scans.items() if scan is views.scan_on_screen(result))
        options.require_choice("sequence", sequence or shown, result.scans)
        return outlining.add_at(result, np.array(point, float), sequence or shown)

    def describeDrawings(self, result: Result) -> Job[list[Finding]]:
        """Makes findings of the segments that were added to the result's segmentation, and measures edited ones."""
        return outlining.describe_drawings(result)

    def worklist(self, folder: PathLike) -> list[Path]:
        """The result of each study in a cohort's folder."""
        return stored_results.results_in(absolute(folder))

    def openResult(self, folder: PathLike | StoredResult) -> Result:
        """Shows a stored result with its scans, in place of the last one. Its review is saved as it is made."""
        for earlier in filter(review_files.linked_folder, results()):
            if drawings.undescribed(earlier) and not dependencies.missing():
                self.describeDrawings(earlier).wait()
        result = (folder if isinstance(folder, StoredResult) else StoredResult(absolute(folder))).open()
        views.show(result)
        return result

    def compare(self, result: Result | None) -> None:
        """Lays the sequences and maps side by side. None brings the user's layout back."""
        if result is None:
            comparison.close()
        else:
            result.set_display(visible=True)
            comparison.open_for(result, views.scan_on_screen(result))
            views.paint(result)

    def compareWithPrior(self, result: Result | None) -> None:
        """Lays the prior exam, the current one and their subtraction side by side. None brings the layout back."""
        if result is None:
            comparison.close()
        else:
            comparison.open_with_prior(_with_prior(result))

    def flip(self, result: Result) -> None:
        """Shows the prior exam in place of the current one, or the other way round."""
        prior_views.flip(_with_prior(result))
        comparison.follow_prior(result)

    def display(self, result: Result, over: str | None = None, **choices: str | float | bool) -> None:
        """Sets the sequence under it and any of `method`, `opacity`, `visible` (the map), `outlined` and `shaded`."""
        for name in choices:
            options.require_choice("choice", name, ("method", "opacity", "visible", "outlined", "shaded"))
        options.require_choice("method", choices.get("method", result.method), result.maps)
        result.set_display(**choices)
        if over is not None:
            options.require_choice("sequence", over, result.scans)
            views.show_scan(result.scans[over])
        views.paint(result)
        if comparison.is_open():
            comparison.paint(result, result.scans[over] if over else comparison.scan_under_maps())

    def showTemplateOutline(self, result: Result, shown: bool = True) -> None:
        if result.outline:
            result.outline.GetDisplayNode().SetVisibility(shown)
            views.hide_misplaced()

    def placeByHand(self, reference: Volume) -> Node:
        """A transform with handles that carries the template's outline, for the `start` of `detect`."""
        views.show_scan(reference, fit=True)
        return template_outline.create_start(reference)

    def export(self, result: Result, out: PathLike, dicom: bool = True, **choices: object) -> Job[Path]:
        """Writes the reviewed findings into `out`, with a DICOM SEG if a scan is from Slicer's DICOM database."""
        folder = absolute(out)

        def arguments(scratch: Path) -> list[str]:
            if dicom and stored_results.is_of_dicom(result) and review_files.is_current(result):
                stored = str(review_files.linked_folder(result))
                accept = {} if result.review.accepted else {"accept": "none"}
                return ["export", stored, *as_flags(ExportOptions, folder, **accept | choices)]
            series = copy_dicom(result, scratch / "dicom") if dicom else None
            return _export(result, scratch, out=folder, dicom=series, **choices)

        return Job(arguments, lambda _: folder, [folder])

    def saveReport(self, result: Result, file: PathLike, **choices: object) -> Job[Path]:
        """Writes the report alone, with the review so far."""
        target = absolute(file)

        def collect(scratch: Path) -> Path:
            try:
                with replacing_file(target) as partial:
                    shutil.copyfile(scratch / "export" / REPORT_FILE, partial)
            except OSError as error:
                raise InputError(f"{target} cannot be written: {error.strerror}.") from error
            return target

        return Job(lambda scratch: _export(result, scratch, out=scratch / "export", **choices), collect)

    def train(self, cohort: PathLike | Mapping[str, Scans], model: PathLike, **choices: object) -> Job[TrainingLog]:
        """`cohort` is a table, a folder of studies, or each study's scans by its id."""
        folder = absolute(model)

        def arguments(scratch: Path) -> list[str]:
            source = write_cohort(cohort, scratch) if isinstance(cohort, Mapping) else absolute(cohort)
            return ["train", str(source), *as_flags(TrainOptions, folder, **choices)]

        private = private_folder(folder)
        return Job(arguments, lambda _: TrainingLog.load(private), [folder, private], choices.get("engine"))

    def evaluate(
        self,
        cohort: PathLike,
        model: PathLike | None,
        out: PathLike,
        maps: Mapping[str, PathLike] | None = None,
        labelFile: PathLike | None = None,
        **choices: object,
    ) -> Job[Evaluation]:
        """Writes the evaluation of a test cohort into `out`. `maps` are folders of your own maps, by name."""
        folder = absolute(out)
        choices |= {"model": model and absolute(model), "label_file": labelFile and absolute(labelFile)}
        choices["maps"] = {name: absolute(path) for name, path in (maps or {}).items()}
        command = ["evaluate", str(absolute(cohort)), *as_flags(EvaluateOptions, folder, **choices)]
        return Job(lambda _: command, lambda _: Evaluation.load(folder), [folder], choices.get("engine"))

    def inspect(
        self, cohort: PathLike, table: PathLike | None = None, assign: Mapping[str, str] | None = None
    ) -> Job[inspection.Inspection]:
        """The rows of the cohort table, also written to `table`. `assign` gives sequences by series name."""
        return inspection.inspect(absolute(cohort), absolute(table) if table else None, assign)

    def databaseStudies(self) -> dict[str, str]:
        """The titles of the studies in Slicer's DICOM database, by UID."""
        return dicom_database.studies()

    def databaseCohort(self, labels: Mapping[str, str], table: PathLike) -> Path:
        """Writes a cohort table of studies in the database. `labels` are by UID, and may be empty."""
        if unknown := labels.keys() - dicom_database.studies().keys():
            raise InputError(f"Slicer's DICOM database has no study {', '.join(sorted(unknown))}.")
        refuse_existing(absolute(table))
        with replacing_file(absolute(table)) as partial:
            dicom_database.write_cohort(labels, partial)
        return absolute(table)

    def cachedDemo(self) -> Demo | None:
        demo = Demo(demo_cache())
        return demo if demo.is_complete else None

    def makeDemo(self, out: PathLike | None = None, **choices: object) -> Job[Demo]:
        """Generates synthetic studies and trains a model on them, by default in Slicer's cache."""
        folder = absolute(out) if out else demo_cache()
        if not out:
            shutil.rmtree(folder, ignore_errors=True)
        flags = as_flags(DemoOptions, folder, **{"methods": default_methods(), "studies": _DEMO_STUDIES, **choices})
        return Job(lambda _: ["demo", *flags], lambda _: Demo(folder), [folder])

    def show(self, result: Result) -> None:
        views.show(result)


def sequences_of(card: ModelCard | None) -> list[str]:
    """Those that a model, or no model, examines."""
    return list(card.sequences if card else SEQUENCE_KINDS)


def _card_for(model: PathLike | None, choices: dict[str, object]) -> ModelCard | None:
    """Also puts the model and its registration engine among the `choices`."""
    card = ModelCard.load(absolute(model)) if model else None
    choices["model"] = absolute(model) if model else None
    choices.setdefault("engine", card.settings.engine if card else options.ENGINES[0])
    return card


def _with_prior(result: Result) -> Result:
    if not result.has_prior_images:
        raise InputError("This result has no prior exam in the scene. Compute the maps with one.")
    return result


def _export(result: Result, scratch: Path, out: Path, **choices: object) -> list[str]:
    save_result(result, scratch / "result")
    return ["export", str(scratch / "result"), *as_flags(ExportOptions, out, **choices)]


def _as_volume(scan: Volume | PathLike) -> Volume:
    if isinstance(scan, str | Path):
        return volume_files.load_scan(absolute(scan), sequences.without_suffix(Path(scan).name))
    return scan


def _check_one_study(volumes: Mapping[str, Volume], mix_studies: bool) -> None:
    for sequence, volume in volumes.items():
        if not nodes.is_scan(volume) or not volume.GetImageData():
            raise InputError(f"{volume.GetName()}, chosen as {sequence}, is not a scalar volume with voxels.")
        if list(volumes.values()).count(volume) > 1:
            raise InputError(f"{volume.GetName()} is chosen for more than one sequence.")
    if (doubt := exams.mixed_studies_warning(volumes.values())) and not mix_studies:
        raise InputError(f"{doubt}\nPass mixStudies=True if they are of one patient and belong together.")


def _placements(volumes: Sequence[Volume]) -> np.ndarray:
    return np.array([geometry.landmarks(volume, corrections.users_transform(volume)) for volume in volumes])
