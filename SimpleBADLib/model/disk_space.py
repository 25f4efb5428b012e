"""Refuses a training that its disks cannot hold, before the hours of work."""

import shutil
from collections import defaultdict
from pathlib import Path

from ..core.errors import InputError
from ..core.estimates import describe_bytes
from ..core.model_card import private_folder
from .cache import Cache
from .plan import TrainingPlan


def require_room_to_train(plan: TrainingPlan, cache: Cache, aligned_region: str | None = None) -> None:
    """Before alignment this takes the least that may be needed: the smaller region, and a cache full of this cohort."""
    cost, private = plan.cost(aligned_region or plan.region or "brain"), private_folder(plan.out)
    if aligned_region:
        in_cache = cost.checkpoint_bytes - sum(file.stat().st_size for file in cache.checkpoints.glob("[!.]*"))
    else:
        in_cache = cost.cache_bytes - cache.state().size
    require_room({plan.out: cost.model_bytes, private: cost.private_bytes, cache.folder: in_cache})


def require_room(needs: dict[Path, int]) -> None:
    """Takes the bytes that will be written to each folder, which need not exist. Folders on one disk add up."""
    by_disk = defaultdict(list)
    for folder in (folder for folder, size in needs.items() if size > 0):
        by_disk[_nearest_existing(folder).stat().st_dev].append(folder)
    for folders in by_disk.values():
        needed, free = sum(needs[folder] for folder in folders), shutil.disk_usage(_nearest_existing(folders[0])).free
        if needed > free:
            raise InputError(
                f"Too little disk space for {' and '.join(map(str, folders))}: about {describe_bytes(needed)} "
                f"needed, {describe_bytes(free)} free. Make room, or choose another disk with --out or --cache."
            )


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path.resolve(), *path.resolve().parents) if folder.exists())
