"""Aligns a training cohort into the cache, and reads it back in blocks."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ..alignment.aligned_study import LoadedStudy, align, aligned_values, digest, registration_notices
from ..alignment.masks import mask_in_region
from ..alignment.normalisation import IntensityProfile, probe_indices, standardise_
from ..alignment.placing import locate
from ..alignment.template import template_region
from ..core.errors import InputError
from ..core.progress import Notice, Stage, failure_of
from ..core.version import VERSION
from ..io.masks import Mask, read_study_mask
from ..io.study import PATHOLOGICAL, Study
from ..io.tensor_files import load_tensors, save_tensors
from ..methods.fused.examination import Examination
from ..methods.fused.stored import examination_from, examination_tensors
from ..methods.fused.study import examine_study, in_skull_box, skull_region
from ..methods.fused.volumes import VOXEL_MM, halved
from ..methods.protocol import NotApplicableError, uploaded
from ..runtime.locks import sole_writer_of
from ..runtime.runner import Executor
from ..verbs.cache import Lease
from .appearance import Traits, measure_traits

_LARGEST_LESION_MM3 = 1.1e6
_PROFILE_STUDIES = 64
_LAYOUT = 5  # of the cached files; raise it whenever they would come out differently


@dataclass(frozen=True)
class AlignmentSettings:
    engine: str
    spacing: int
    region: str | None  # None: the brain of a stripped study, or else the head
    fused: bool


@dataclass(frozen=True)
class CachedFacts:
    sequences: list[str]  # the rows of the stored values
    stripped: bool
    region: str
    masked: bool
    warnings: list[str]
    traits: dict[str, Traits]
    fused: bool  # whether the fused method could examine it


@dataclass(frozen=True)
class AlignedStudy:
    study: Study
    content: str  # a hash of its images and mask
    file: Path
    facts: CachedFacts
    fingerprints: dict[str, Path]  # of each image, with its file
    b_value: float | None

    def examination(self, device: torch.device) -> tuple[Examination, torch.Tensor]:
        """What the fused method saw, and the lesion (z, y, x) at its resolution."""
        tensors = load_tensors(self.file, verify=False)[0]
        return examination_from(tensors, self.facts.sequences, device), tensors["lesion_in_skull"].to(device)


def align_cohort(
    studies: list[Study], sequences: list[str], settings: AlignmentSettings, lease: Lease, executor: Executor
) -> tuple[list[AlignedStudy], dict[str, str]]:
    """The usable studies, and why each of the others is left out."""
    aligned: list[AlignedStudy] = []
    left_out, first_with = {}, dict[str, str]()
    work, listener = partial(_cached, settings, lease, executor.device), executor.listener
    stage = Stage(listener, "Registering", len(studies))
    with executor.map(work, studies, sequences, lease.pins) as outcomes:
        for study, outcome in outcomes:
            entry = outcome if isinstance(outcome, InputError) else _unless_repeated(outcome, first_with)
            if isinstance(entry, InputError):
                left_out[study.id] = str(entry)
                listener(failure_of(entry, study.id))
            else:
                aligned.append(entry)
                first_with |= dict.fromkeys(entry.fingerprints, study.id)
                _refuse_mix(aligned[0], entry)
                for warning in entry.facts.warnings:
                    listener(Notice(f"{study.id}: {warning}"))
            stage.advance()
    return aligned, left_out


def _unless_repeated(entry: AlignedStudy, first_with: dict[str, str]) -> AlignedStudy | InputError:
    for fingerprint, path in entry.fingerprints.items():
        if fingerprint in first_with:
            return InputError(f"{path} is the same image as one of {first_with[fingerprint]}.")
    return entry


def _refuse_mix(first: AlignedStudy, other: AlignedStudy) -> None:
    if first.facts.stripped != other.facts.stripped:
        stripped, whole = (first, other) if first.facts.stripped else (other, first)
        raise InputError(
            f"{stripped.study.id} is skull-stripped and {whole.study.id} is not. A model cannot learn from both."
        )


def _cached(settings: AlignmentSettings, lease: Lease, device: torch.device, loaded: LoadedStudy) -> AlignedStudy:
    mask = read_study_mask(loaded.study)
    content = digest(loaded.content, mask and mask.content)
    file = lease.pin(lease.cache.aligned / f"{digest(content, VERSION, _LAYOUT, asdict(settings))}.safetensors")
    facts = None
    with sole_writer_of(file, wait=True):
        with suppress(InputError):  # absent, or damaged
            facts = CachedFacts(**load_tensors(file)[1])
        if facts is None:
            tensors, facts = _prepare(loaded, mask, settings, lease.cache.pictures, device)
            save_tensors(file, tensors, asdict(facts))
    if mask and not facts.masked and (mask.inside.any() or loaded.study.label == PATHOLOGICAL):
        raise InputError(f"{mask.path} marks nothing inside the {facts.region}, so the lesion cannot be left out.")
    fingerprints = {scan.fingerprint: scan.path for scan in loaded.scans.values()}
    return AlignedStudy(loaded.study, content, file, facts, fingerprints, loaded.b_value)


def _prepare(
    loaded: LoadedStudy, mask: Mask | None, settings: AlignmentSettings, pictures: Path, device: torch.device
) -> tuple[dict[str, torch.Tensor], CachedFacts]:
    alignment = align(loaded, settings.engine, device, pictures)
    region = template_region(settings.region or ("brain" if alignment.stripped else "head"), settings.spacing)
    regions = [region, skull_region(loaded, settings.spacing)] if settings.fused else [region]
    sequences, values = aligned_values(loaded, alignment, regions, device)
    notices = registration_notices(loaded, alignment)
    lesions = [torch.zeros_like(own[0], dtype=torch.bool) for own in values]
    if mask:
        placement = locate(mask.path, mask.grid, mask.drawn_on, loaded, alignment, device)
        notices += [placement.doubt] if placement.doubt else []
        lesions = [mask_in_region(mask, placement.transform, own, device) > 0 for own in regions]
        if lesions[0].sum() * settings.spacing**3 > _LARGEST_LESION_MM3:
            raise InputError(f"{mask.path} marks most of the brain. A study's mask should mark only its lesions.")
    traits, fused = measure_traits(loaded.scans, sequences, values[0], region), {}
    if settings.fused:
        try:
            fused = _fused_tensors(sequences, values[1], lesions[1], regions[1].spacing)
        except NotApplicableError as reason:
            notices.append(f"The fused method does not learn from it: {reason}.")
    # The lesion counts towards the normalisation, as it must when a study is scored, and towards nothing else.
    tensors = {"values": standardise_(values[0]).half(), "lesion": lesions[0], **fused}
    masked = bool(lesions[0].any())
    return tensors, CachedFacts(sequences, alignment.stripped, region.name, masked, notices, traits, bool(fused))


def _fused_tensors(
    sequences: list[str], values: torch.Tensor, lesion: torch.Tensor, spacing: int
) -> dict[str, torch.Tensor]:
    examination, _ = examine_study(in_skull_box(values, spacing), sequences, spacing)
    shares = in_skull_box(lesion[None].float(), spacing)[0].nan_to_num_()
    return examination_tensors(examination) | {
        "lesion_in_skull": (shares if spacing == VOXEL_MM else halved(shares)) > 0
    }


class CachedCohort:
    """The aligned studies as a `Cohort`, each matched to the cohort's intensity profile."""

    def __init__(self, studies: list[AlignedStudy], sequences: list[str], voxels: int, device: torch.device) -> None:
        self.studies, self._device = studies, device
        self.shape = (len(studies), len(sequences), voxels)
        self._rows = [[sequences.index(name) for name in entry.facts.sequences] for entry in studies]
        self.studies_per_sequence = [sum(name in entry.facts.sequences for entry in studies) for name in sequences]
        probe = probe_indices(voxels)
        self.probes = torch.full((*self.shape[:2], len(probe)), torch.nan, device=device)
        for index, rows in enumerate(self._rows):
            self.probes[index, rows] = self._stored(index)["values"][:, probe].to(device).float()
        spread_out = np.linspace(0, len(studies) - 1, min(len(studies), _PROFILE_STUDIES)).round().astype(int)
        self.profile = IntensityProfile.fit(self.probes[spread_out.tolist()])
        self._matchings = [self.profile.matching(study, range(len(sequences))) for study in self.probes]
        for index, (scale, offset) in enumerate(self._matchings):
            lesion = self._stored(index)["lesion"][probe].to(device)
            self.probes[index].mul_(scale).add_(offset).masked_fill_(lesion, torch.nan)

    def _stored(self, index: int) -> dict[str, torch.Tensor]:
        return load_tensors(self.studies[index].file, verify=False)[0]

    def read(self, studies: slice, voxels: slice) -> torch.Tensor:
        indices = range(self.shape[0])[studies]
        result = torch.empty(len(indices), self.shape[1], len(range(self.shape[2])[voxels]), device=self._device)
        for values, index in zip(result, indices, strict=True):
            tensors = self._stored(index)
            stored = uploaded(tensors["values"][:, voxels], self._device)
            if len(stored) == len(values):
                values.copy_(stored)
            else:
                values.fill_(torch.nan)[self._rows[index]] = stored.to(values)
            scale, offset = self._matchings[index]
            torch.addcmul(offset, values, scale, out=values)
            if self.studies[index].facts.masked:
                values.masked_fill_(tensors["lesion"][voxels].to(self._device), torch.nan)
        return result
