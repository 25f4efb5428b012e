"""One study, read and then registered, for every verb that needs it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import interpolate

from ..core.documents import digest
from ..core.errors import InputError
from ..core.notices import WARNING, Notice
from ..core.sequences import MAX_SEQUENCES
from ..core.study_record import StudyRecord
from ..io.images import read_transform
from ..io.scans import Scan, read_scan
from ..io.sources import Source
from ..io.study import Study
from ..io.voxel_layouts import voxel_layout
from .contrast import shows_contrast
from .identity import Identity
from .quality import WEAK_SHARPNESS
from .registration import Alignment
from .resampling import scans_in_region
from .template import Region, united

_MOST_READERS, _MOST_UNSTATED = 4, 4


@dataclass(frozen=True, eq=False)
class LoadedStudy:
    study: Study
    scans: dict[str, Scan]
    start: np.ndarray | None
    wanted: Sequence[str] | None = None
    unstated: dict[Source, Scan] = field(default_factory=dict)  # those of `study.contrast_unstated`
    contrast_in_doubt: bool = False

    @property
    def content(self) -> str:
        """A hash of all that its registration depends on."""
        images = {name: (scan.fingerprint, scan.grid.to_world.round(4).tolist()) for name, scan in self.scans.items()}
        unstated = [scan.fingerprint for scan in self.unstated.values()]
        unstated += sorted({"T1", "T1ce"}.intersection(self.wanted or ())) if unstated else []  # what they may become
        return digest(images, None if self.start is None else self.start.tolist(), *unstated)

    @property
    def b_value(self) -> float | None:
        return self.scans["DWI"].b_value if "DWI" in self.scans else None


def load_study(study: Study, wanted: Sequence[str] | None = None) -> LoadedStudy:
    """Reads the study's sequences, or those of `wanted` that it has, in that order."""
    study.require_usable(wanted)
    names = [name for name in wanted or study.images if name in study.images]
    unstated = study.contrast_unstated[:_MOST_UNSTATED] if not wanted or {"T1", "T1ce"} & set(wanted) else []
    if unstated and "T1" not in names:
        names.append("T1")  # until `align` has seen whether it is the T1ce
    if not names:
        files = ", ".join(f"{name}={path}" for name, path in study.images.items())
        raise InputError(f"The study ({files}) has no sequence in common with the model ({', '.join(wanted or [])}).")
    if len(names) > MAX_SEQUENCES:
        raise InputError(f"{study.id} has {len(names)} sequences, and the limit is {MAX_SEQUENCES}.")
    with ThreadPoolExecutor(min(_MOST_READERS, torch.get_num_threads())) as readers:
        scans = dict(zip(names, readers.map(read_scan, [study.images[name] for name in names], names), strict=True))
    candidates = {unstated[0]: scans["T1"]} if unstated else {}
    for source in unstated[1:]:
        with suppress(InputError):  # a rival that cannot be read is no rival
            candidates[source] = read_scan(source, "T1")
    return LoadedStudy(study, scans, read_transform(study.start) if study.start else None, wanted, candidates)


@dataclass(frozen=True, eq=False)
class AlignedStudy:
    loaded: LoadedStudy
    alignment: Alignment
    engine: str
    device: torch.device
    left_out: torch.Tensor | None = None  # bool (z, y, x) on a model's grid: what counts as not covered
    _resampled: dict[tuple[str, int], torch.Tensor] = field(default_factory=dict)  # by a region's key

    @property
    def scans(self) -> dict[str, Scan]:
        """Those whose registration passed."""
        return {name: scan for name, scan in self.loaded.scans.items() if name in self.alignment.passed}

    @property
    def sequences(self) -> list[str]:
        return list(self.scans)

    @cached_property
    def after_contrast(self) -> list[str]:
        """The sequences that surely are. An MPRAGE is acquired with or without."""
        return [
            name
            for name, scan in self.scans.items()
            if (name == "T1ce" and not self.loaded.contrast_in_doubt)
            or (name == "MPRAGE" and shows_contrast(scan, self.alignment.transforms[name]))
        ]

    @property
    def to_patient(self) -> np.ndarray:
        """From template points to the reference's."""
        return self.alignment.transforms[self.alignment.reference]

    def without(self, voxels: torch.Tensor) -> "AlignedStudy":
        return replace(self, left_out=voxels)

    def resample(self, *regions: Region) -> None:
        """Prepares `values_in`, in one pass for regions that share voxels."""
        missing = {region.key: region for region in regions if region.key not in self._resampled}.values()
        for spacing in {region.spacing for region in missing}:
            together = [region for region in missing if region.spacing == spacing]
            whole, parts = united(*together)
            values = scans_in_region(self.scans, self.alignment.transforms, whole, self.device)
            for region, part in zip(together, parts, strict=True):
                self._resampled[region.key] = values if part is None else values.index_select(1, part.to(self.device))

    def forget_resampled(self) -> None:
        """Frees their memory. `values_in` would resample them again."""
        self._resampled.clear()

    def values_in(self, region: Region) -> torch.Tensor:
        """The intensities (sequences, voxels) in the scans' own units, NaN where not covered. Do not change them."""
        self.resample(region)
        if self.left_out is None:
            return self._resampled[region.key]
        left_out = interpolate(self.left_out.float()[None, None], region.mask.shape) > 0
        return self._resampled[region.key].masked_fill(left_out.flatten()[region.indices.to(self.device)], torch.nan)

    @property
    def notices(self) -> list[Notice]:
        notices = [*self.loaded.study.notes, *(scan.warning for scan in self.loaded.scans.values() if scan.warning)]
        for name, quality in self.alignment.quality.items():
            source = f"{name} is {self.loaded.scans[name].path.name.lstrip('#')}."
            if not quality.passed:
                text = f"{name} was dropped. It cannot be aligned to {self.alignment.reference}: {quality.problem}."
                notices.append(Notice("sequence_dropped", WARNING, text, source))
            elif self.alignment.identities.get(name, Identity.SAME) is not Identity.SAME:
                text = f"The sulci on {name} and {self.alignment.reference} match poorly. Are both this patient's?"
                notices.append(Notice("identity_in_doubt", WARNING, text, source))
            elif quality.sharpness < WEAK_SHARPNESS:
                text = f"{name} registered weakly, as with a large mass or little contrast. Check its alignment."
                notices.append(Notice("weak_registration", WARNING, text, source))
        return notices

    def record(self, spacing: int, space: str) -> StudyRecord:
        """The part of study.json that tells of the scans and their registration."""
        record = StudyRecord(
            id=self.loaded.study.id,
            sequences={name: str(scan.path.absolute()) for name, scan in self.scans.items()},
            reference=self.alignment.reference,
            after_contrast=self.after_contrast,
            stripped=self.alignment.stripped,
            engine=self.engine,
            spacing=spacing,
            space=space,
            transforms={name: transform.tolist() for name, transform in self.alignment.passed.items()},
            quality=self.alignment.quality,
            recipe="",
            b_value=self.loaded.b_value,
            fingerprints={name: scan.fingerprint for name, scan in self.scans.items()},
            layouts={name: voxel_layout(scan, self.alignment.transforms[name]) for name, scan in self.scans.items()},
            series={name: scan.description for name, scan in self.loaded.scans.items()},
        )
        record.add_notices(self.notices)
        return record
