"""Reads and registers one study, for every verb that needs it."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ..core.atomic import replacing_file
from ..core.errors import InputError, RegistrationError
from ..core.sequences import MAX_SEQUENCES
from ..io.images import read_transform
from ..io.scans import Scan, read_scan
from ..io.study import Study
from .picture import registration_picture
from .quality import WEAK_SHARPNESS
from .registration import Alignment, register_study
from .resampling import scan_in_region
from .template import Region, united


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


@dataclass(frozen=True, eq=False)
class LoadedStudy:
    study: Study
    scans: dict[str, Scan]
    start: np.ndarray | None

    @property
    def content(self) -> str:
        """A hash of all that its registration depends on."""
        images = {name: (scan.fingerprint, scan.grid.to_world.round(4).tolist()) for name, scan in self.scans.items()}
        return digest(images, None if self.start is None else self.start.tolist())

    @property
    def b_value(self) -> float | None:
        return self.scans["DWI"].b_value if "DWI" in self.scans else None


def load_study(study: Study, wanted: Sequence[str] | None = None) -> LoadedStudy:
    """Reads the study's sequences, or those of `wanted` that it has, in that order."""
    study.require_usable(wanted)
    names = [name for name in wanted or study.images if name in study.images]
    if not names:
        files = ", ".join(f"{name}={path}" for name, path in study.images.items())
        raise InputError(f"The study ({files}) has no sequence in common with the model ({', '.join(wanted or [])}).")
    if len(names) > MAX_SEQUENCES:
        raise InputError(f"{study.id} has {len(names)} sequences, and the limit is {MAX_SEQUENCES}.")
    with ThreadPoolExecutor(min(4, torch.get_num_threads())) as readers:
        scans = dict(zip(names, readers.map(read_scan, [study.images[name] for name in names], names), strict=True))
    return LoadedStudy(study, scans, read_transform(study.start) if study.start else None)


def align(loaded: LoadedStudy, engine: str, device: torch.device, pictures: Path) -> Alignment:
    """Raises RegistrationError, with a picture in `pictures`, if the reference cannot be aligned."""
    alignment = register_study(loaded.scans, engine, device, loaded.start)
    name = alignment.reference
    if (quality := alignment.quality[name]).passed:
        return alignment
    picture = pictures / f"registration-failed-{loaded.content[:8]}-{engine}.png"
    caption = f"Failed registration of {name}. The outline is where the brain should be."
    with replacing_file(picture) as partial:
        registration_picture(loaded.scans[name], alignment.transforms[name], caption).save(partial)
    raise RegistrationError(
        f"{name} ({loaded.scans[name].path}) cannot be aligned to the template: {quality.problem}. See {picture}. "
        "Leave this sequence out or, if it shows a whole head, give a starting transform with --start FILE or in a "
        "cohort table's 'start' column.",
        picture,
    )


def registration_notices(loaded: LoadedStudy, alignment: Alignment) -> list[str]:
    on_input = [*loaded.study.notes, *(scan.warning for scan in loaded.scans.values() if scan.warning)]
    notices = [notice.message for notice in on_input]
    for name, quality in alignment.quality.items():
        image = f"{name} ({loaded.scans[name].path.name.lstrip('#')})"
        if not quality.passed:
            notices.append(f"{image} was dropped. It cannot be aligned to {alignment.reference}: {quality.problem}.")
        elif quality.sharpness < WEAK_SHARPNESS:
            notices.append(f"{image} registered weakly, as with a large mass or little contrast. Check its alignment.")
    return notices


def aligned_values(
    loaded: LoadedStudy, alignment: Alignment, regions: Sequence[Region], device: torch.device
) -> tuple[list[str], list[torch.Tensor]]:
    """The sequences that passed and, for each region, their intensities (sequences, voxels), NaN where not covered."""
    names = [name for name in loaded.scans if name in alignment.passed]
    if len({region.spacing for region in regions}) > 1:
        return names, [aligned_values(loaded, alignment, [region], device)[1][0] for region in regions]
    whole, parts = united(*regions)
    values = torch.empty(len(names), len(whole.indices), device=device)
    for row, name in zip(values, names, strict=True):
        row.copy_(scan_in_region(loaded.scans[name], alignment.transforms[name], whole, device))
    return names, [values if part is None else values.index_select(1, part.to(device)) for part in parts]
