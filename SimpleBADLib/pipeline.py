"""The one way from scans to a result: align, score, find. `examine`, `detect` and `evaluate` all take it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch

from .alignment.aligned_study import AlignedStudy, LoadedStudy
from .alignment.aligning import align
from .alignment.template import Region, template_region
from .core.errors import InputError
from .core.method_kinds import METHOD_KINDS, chosen_methods, finding_method, method_class
from .core.model_card import ModelCard
from .core.notices import NOTE, SHIFT, WARNING, Notice
from .core.options import SPACINGS, WEAKEST_CANDIDATE, ExamineOptions, Names
from .core.study_record import StudyRecord
from .findings.change.follow_up import ScoredExam, follow_up
from .findings.change.priors import about_the_prior
from .findings.coverage import coverage_notices
from .findings.detection import find
from .methods.protocol import Method, NormalisedStudy, NotApplicableError, ScoreMap
from .model.appearance import measure_traits
from .model.last_model import open_model
from .model.likeness import acquisition_shifts, appearance_shifts
from .model.model import Model
from .result.assembly import assemble
from .result.result import Result
from .result.spaces import space_named

_NOTABLY_UNEXAMINED = 0.1


@dataclass(frozen=True, eq=False)
class ScoredStudy:
    study: NormalisedStudy
    maps: dict[str, ScoreMap] = field(default_factory=dict)  # by method
    skipped: dict[str, str] = field(default_factory=dict)  # method -> reason

    def study_score(self, method: str) -> float:
        found = self.maps[method]
        return method_class(method).study_score(found.scores if found.volume is None else found.volume)


@dataclass(frozen=True)
class Pipeline:
    """A run's choices, settled and checked before any study is read."""

    model: Model | None
    methods: list[str]
    offered: list[str]  # those of them that the model can run
    region_name: str
    spacing: int
    engine: str
    options: ExamineOptions
    device: torch.device

    @classmethod
    def of(cls, options: ExamineOptions, device: torch.device, region: str | None = None) -> "Pipeline":
        model = None if options.model is None else open_model(options.model, device)
        methods, offered = _methods_to_run(model, options.methods)
        grid, engine = (region or "brain", options.spacing or 1), options.engine or "torch"
        if model:
            grid, engine = (model.region.name, model.region.spacing), options.engine or model.card.settings.engine
            if options.spacing not in (None, grid[1]) or region not in (None, grid[0]):
                raise InputError(
                    f"{model.folder} works at {grid[1]} mm, on its own region and grid: the {grid[0]}. "
                    "Leave --spacing and --region out."
                )
        return cls(model, methods, offered, *grid, engine, replace(options, model=None, prior=None), device)

    @property
    def card(self) -> ModelCard | None:
        return self.model.card if self.model else None

    @property
    def region(self) -> Region:
        return self.model.region if self.model else template_region(self.region_name, self.spacing)

    @property
    def sequences(self) -> list[str] | None:
        """Those to read, in the model's order, or None for all that a study has."""
        return self.card.sequences if self.card else None

    @property
    def recipe(self) -> list[object]:
        """All that decides a result, apart from the study."""
        grid = self.region_name, self.spacing
        return [self.model and self.model.state, self.methods, self.offered, grid, self.engine, self.options.recipe]

    def method(self, name: str) -> Method:
        return self.model.method(name) if self.model else method_class(name)()

    def align(self, loaded: LoadedStudy, pictures: Path | None = None) -> AlignedStudy:
        return align(loaded, self.engine, self.device, pictures, self.options.same_patient)

    def score(self, aligned: AlignedStudy) -> ScoredStudy:
        region, sequences = self.region, aligned.sequences
        aligned.resample(region, *(method_class(name).region_read(aligned, region) for name in self.offered))
        values, channels = aligned.values_in(region), list(range(len(sequences)))
        if self.model:
            channels = self.model.channels(sequences)
            values = self.model.normalised(values, channels)
        scored = ScoredStudy(NormalisedStudy(aligned, region, values, channels))
        for name in self.methods:
            try:
                score_map = self.method(name).score(scored.study)
                if not _share_examined(score_map):
                    raise NotApplicableError("the scans and the model have no part of the head in common")
                scored.maps[name] = score_map
            except NotApplicableError as reason:
                scored.skipped[name] = str(reason)
        files = ", ".join(str(scan.path) for scan in aligned.scans.values())
        if not scored.maps:
            raise InputError(f"No method can score {files}: {'; '.join(dict.fromkeys(scored.skipped.values()))}.")
        return scored

    def score_prior(self, loaded: LoadedStudy, pictures: Path | None = None) -> ScoredStudy:
        """With the one method that gives findings. Its map is never shown, and so may be coarse."""
        if not (name := finding_method(self.offered)):
            raise InputError("Change since a prior exam is told of findings, and none of these methods gives any.")
        alone = replace(self, methods=[name], offered=[name], spacing=self.spacing if self.model else max(SPACINGS))
        with about_the_prior():
            scored = alone.score(alone.align(loaded, pictures))
        scored.study.aligned.forget_resampled()  # like its values: the comparison reads the scans themselves
        return replace(scored, study=replace(scored.study, values=torch.empty(0)))

    def result(self, scored: ScoredStudy, prior: ScoredStudy | None = None) -> Result:
        record, findings, change = self._record(scored), None, None
        scored.study.aligned.forget_resampled()
        if name := finding_method(scored.maps):
            exam, threshold = self.exam(scored, name), record.scales[name].threshold
            if prior:
                change = follow_up(self.exam(prior, name), exam, threshold, self.options)
                record.prior = change.prior
                record.add_notices(change.notices)
            findings = change.findings if change else find(exam.score_map, exam.study, threshold, exam.healthy_rate)
            record.findings, record.candidates = findings.described, findings.candidates
        z = self._z_scores(scored) if self.options.z_maps else None
        return assemble(record, scored.study, scored.maps, findings, z, self.card, self.options, change)

    def exam(self, scored: ScoredStudy, method: str) -> ScoredExam:
        rate = partial(method_class(method).healthy_rate, self.card, scored.study.aligned.sequences)
        return ScoredExam(scored.study, scored.maps[method], rate)

    def _record(self, scored: ScoredStudy) -> StudyRecord:
        aligned = scored.study.aligned
        record = aligned.record(self.spacing, space_named(self.options.space, aligned))
        record.skipped, record.scores = scored.skipped, {name: scored.study_score(name) for name in scored.maps}
        record.scales = {name: method_class(name).scale(self.card, aligned.sequences) for name in scored.maps}
        if (finder := record.finding_method) and self.options.threshold is not None:
            usual, threshold = record.scales[finder], float(self.options.threshold)
            record.scales[finder] = replace(usual, threshold=threshold, maximum=max(usual.maximum, 2 * threshold))
        if self.card:
            record.model_id, record.region = self.card.id, self.region_name
        record.add_notices([*self._shifts(aligned), *self._limits(scored, record)])
        return record

    def _shifts(self, aligned: AlignedStudy) -> list[Notice]:
        cohort, study = self.card.cohort if self.card else None, aligned.loaded.study
        traits = measure_traits(aligned.scans, aligned.sequences, aligned.values_in(self.region), self.region)
        notices = [Notice("unlike_in_appearance", SHIFT, text) for text in appearance_shifts(traits, cohort)]
        if cohort:
            facts = study.covariates, study.age, aligned.loaded.b_value, aligned.alignment.stripped
            notices += [Notice("unlike_in_acquisition", SHIFT, text) for text in acquisition_shifts(*facts, cohort)]
        return notices

    def _limits(self, scored: ScoredStudy, record: StudyRecord) -> Iterator[Notice]:
        """What was not examined, or not as well as it could be."""
        aligned = scored.study.aligned
        for name, reason in scored.skipped.items():
            yield Notice("method_skipped", WARNING, f"{name.upper()} was skipped: {reason}.")
        if missing := [name for name in self.sequences or [] if name not in aligned.sequences]:
            yield Notice("sequence_missing", WARNING, f"Scored without {', '.join(missing)}, which the model also has.")
        if self.sequences and (unknown := [name for name in aligned.loaded.study.images if name not in self.sequences]):
            text = f"The model has no {', '.join(unknown)}, which is therefore not examined."
            yield Notice("sequence_unknown", WARNING, text)
        for score_map in scored.maps.values():
            yield from score_map.notices
        yield from coverage_notices(aligned.scans, aligned.alignment.transforms)
        yield from self._unexamined(scored)
        if (self.options.threshold or WEAKEST_CANDIDATE) < WEAKEST_CANDIDATE:
            text = f"Nothing weaker than {WEAKEST_CANDIDATE} is outlined, so a lower threshold adds no finding."
            yield Notice("low_threshold", NOTE, text)
        outdated = [name for name in record.scales if self.card and not self.card.is_calibrated(name)]
        for name in outdated:
            text = f"The model is from an earlier version, so {name} has its uncalibrated threshold."
            text += " Training it again, into a new folder, restores the calibration."
            yield Notice("not_calibrated", WARNING, text)
        if self.model and not all(scale.calibrated or name in outdated for name, scale in record.scales.items()):
            text = "The model is not calibrated for this set of sequences: scales are estimates."
            yield Notice("not_calibrated", WARNING, text)

    def _unexamined(self, scored: ScoredStudy) -> Iterator[Notice]:
        """Beside a short sequence, a method that needs them all examines less than the one that gives findings."""
        left_out = {name: 1 - _share_examined(score_map) for name, score_map in scored.maps.items()}
        if (by_all := min(left_out.values())) > _NOTABLY_UNEXAMINED:
            cause = "a sequence or the model" if self.model else "a sequence"
            text = f"{by_all:.0%} of the {self.region_name} was not examined: {cause} does not cover it."
            yield Notice("not_examined", WARNING, text)
        if others := [name.upper() for name, share in left_out.items() if share - by_all > _NOTABLY_UNEXAMINED]:
            text = f"{max(left_out.values()):.0%} of the {self.region_name} was not examined by {', '.join(others)}: "
            yield Notice("not_examined_by_some", WARNING, text + "a sequence or the model does not cover it.")

    def _z_scores(self, scored: ScoredStudy) -> torch.Tensor:
        """Against the cohort's mean, or without a model against the patient's own tissues."""
        if self.model:
            return self.model.atlas.z(scored.study.values, scored.study.channels)
        tissue = next(found.tissue for found in scored.maps.values() if found.tissue)
        return tissue.z(self.region.indices.to(self.device))


def _share_examined(score_map: ScoreMap) -> float:
    examined = ~score_map.scores.isnan() if score_map.covered is None else score_map.covered
    return int(examined.count_nonzero()) / len(examined)


def _methods_to_run(model: Model | None, names: Names | None) -> tuple[list[str], list[str]]:
    """The named methods or all that there are, and those of them that can run. A damaged model is refused here."""
    if model is None:
        unaided = [name for name, kind in METHOD_KINDS.items() if not kind.needs_model]
        methods = unaided if names is None else chosen_methods(names)
        if others := [name for name in methods if name not in unaided]:
            raise InputError(f"{', '.join(others).upper()} cannot run without a model. Name one with --model.")
        return methods, methods
    methods, reasons = model.card.methods if names is None else chosen_methods(names), {}
    for name in methods:
        try:
            model.method(name)
        except NotApplicableError as reason:
            reasons[name] = f"{name}: {reason}"
    if len(reasons) == len(methods):
        raise InputError(f"{model.folder} offers none of the methods ({'; '.join(reasons.values())}).")
    return methods, [name for name in methods if name not in reasons]
