"""Aligns a training cohort into the cache."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import torch

from ..alignment.aligned_study import LoadedStudy, load_study
from ..alignment.aligning import align
from ..alignment.masks import mask_in_region
from ..alignment.normalisation import standardise_
from ..alignment.placing import locate_lesions
from ..alignment.study_job import StudyJob
from ..alignment.template import Region, template_region
from ..core.documents import digest, from_plain
from ..core.errors import InputError
from ..core.method_kinds import METHOD_KINDS, method_class
from ..core.model_card import Identity
from ..core.notices import WARNING, Notice
from ..core.progress import Stage
from ..core.version import VERSION
from ..io.masks import Mask, read_study_mask
from ..io.study import PATHOLOGICAL, Study
from ..io.tensor_files import load_tensors, save_tensors
from ..methods.cohort import CachedStudy
from ..methods.protocol import NotApplicableError
from ..runtime.runner import Outcomes, Runner
from .appearance import Traits, measure_traits
from .cache import Lease
from .overlap import identity_of

_LAYOUT = 9  # of the cached files; raise it whenever they would come out differently


@dataclass(frozen=True)
class CachedFacts:
    sequences: list[str]
    stripped: bool
    region: str
    masked: bool
    notices: list[Notice]
    traits: dict[str, Traits]
    prepared: list[str]


@dataclass(frozen=True)
class TrainingStudy:
    study: Study
    content: str  # a hash of its images and mask
    file: Path
    facts: CachedFacts
    fingerprints: dict[str, Path]  # of each image, with its file
    b_value: float | None
    identity: Identity

    @property
    def notices(self) -> list[Notice]:
        return self.facts.notices

    @property
    def cached(self) -> CachedStudy:
        facts = self.facts
        return CachedStudy(self.study.id, self.study.subject, self.file, facts.sequences, facts.masked, facts.prepared)


@dataclass(frozen=True)
class _Inputs:
    loaded: LoadedStudy
    mask: Mask | None
    content: str


@dataclass(frozen=True)
class Caching(StudyJob):
    spacing: int
    region: str | None  # None: the brain of a stripped study, or else the head
    methods: list[str]  # those that keep more of a study than its normalised values
    lease: Lease
    device: torch.device
    same_patient: bool

    def read(self, study: Study) -> _Inputs:
        loaded, mask = load_study(study, self.sequences), read_study_mask(study)
        return _Inputs(loaded, mask, digest(loaded.content, mask and mask.content))

    def target(self, inputs: _Inputs) -> Path:
        settings = self.engine, self.spacing, self.region, self.methods, self.same_patient
        key = digest(inputs.content, VERSION, _LAYOUT, *settings)
        return self.lease.pin(self.lease.cache.aligned / f"{key}.safetensors")

    def recall(self, inputs: _Inputs, target: Path) -> TrainingStudy | None:
        facts = None
        with suppress(InputError):  # absent, or damaged
            facts = from_plain(CachedFacts, load_tensors(target)[1])
        return facts and _usable(inputs, target, facts)

    def make(self, inputs: _Inputs, target: Path) -> TrainingStudy:
        mask, pictures = inputs.mask, self.lease.cache.pictures
        study = align(inputs.loaded, self.engine, self.device, pictures, self.same_patient)
        stripped, notices, prepared = study.alignment.stripped, study.notices, []
        region = template_region(self.region or ("brain" if stripped else "head"), self.spacing)
        study.resample(region, *(method_class(name).region_read(study, region) for name in self.methods))
        placement = mask and locate_lesions(mask, study)
        notices += placement.notices if placement else []

        @cache
        def lesion_in(where: Region) -> torch.Tensor:
            if mask and placement:
                return mask_in_region(mask, placement.transform, where, self.device) > 0
            return torch.zeros(len(where.indices), dtype=torch.bool, device=self.device)

        # The lesion counts towards the normalisation, as it must when a study is scored, and towards nothing else.
        tensors = {"values": standardise_(study.values_in(region).clone()).half(), "lesion": lesion_in(region)}
        for name in self.methods:
            try:
                kept = method_class(name).prepare(study, region, lesion_in)
            except NotApplicableError as reason:
                text = f"{METHOD_KINDS[name].title} does not learn from it: {reason}."
                notices.append(Notice("not_learned_from", WARNING, text))
            else:
                tensors |= {f"{name}/{key}": tensor for key, tensor in kept.items()}
                prepared.append(name)
        traits = measure_traits(study.scans, study.sequences, study.values_in(region), region)
        masked = bool(lesion_in(region).any())
        facts = CachedFacts(study.sequences, stripped, region.name, masked, notices, traits, prepared)
        save_tensors(target, tensors, asdict(facts))
        return _usable(inputs, target, facts)


def _usable(inputs: _Inputs, file: Path, facts: CachedFacts) -> TrainingStudy:
    loaded, mask = inputs.loaded, inputs.mask
    if mask and not facts.masked and (mask.inside.any() or loaded.study.label == PATHOLOGICAL):
        raise InputError(f"{mask.path} marks nothing inside the {facts.region}, so the lesion cannot be left out.")
    fingerprints = {scan.fingerprint: scan.path for scan in loaded.scans.values()}
    return TrainingStudy(loaded.study, inputs.content, file, facts, fingerprints, loaded.b_value, identity_of(loaded))


def align_cohort(studies: list[Study], job: Caching, runner: Runner) -> Outcomes:
    first_with: dict[str, str] = {}  # by an image's fingerprint
    first_that_is: dict[bool, str] = {}  # stripped, or not

    def objection(entry: TrainingStudy) -> InputError | None:
        for fingerprint, path in entry.fingerprints.items():
            if fingerprint in first_with:
                return InputError(f"{path} is the same image as one of {first_with[fingerprint]}.")
        first_with.update(dict.fromkeys(entry.fingerprints, entry.study.id))
        first_that_is.setdefault(entry.facts.stripped, entry.study.id)
        if len(first_that_is) > 1:
            stripped, whole = first_that_is[True], first_that_is[False]
            raise InputError(f"{stripped} is skull-stripped and {whole} is not. A model cannot learn from both.")
        return None

    stage = Stage(runner.listener, "Registering", len(studies))
    return runner.run(job, {study.id: study for study in studies}, job.lease.pins, stage, objection)
