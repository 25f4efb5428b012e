"""The synthetic cohort and model that the demo button makes."""

from dataclasses import dataclass
from pathlib import Path

import slicer

from ..core.version import VERSION
from .scene import nodes, volume_files
from .scene.nodes import Volume

DEMO_SEQUENCES = ("T1", "T1ce", "T2", "FLAIR")
_DEMO_PATIENT = "tumour"


@dataclass(frozen=True)
class Demo:
    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def is_complete(self) -> bool:
        return (self.folder / "demo.png").is_file() and (self.folder / "cohort" / _DEMO_PATIENT).is_dir()

    def file(self, name: str) -> Path:
        """A sequence or the mask of the patient with a tumour in the right hemisphere."""
        return self.folder / "cohort" / _DEMO_PATIENT / f"{name}.nii.gz"

    def load(self) -> dict[str, Volume]:
        loaded = {volume.GetName(): volume for volume in nodes.scans()}
        names = {sequence: f"Synthetic demo {sequence}" for sequence in DEMO_SEQUENCES}
        return {key: loaded.get(name) or volume_files.load_scan(self.file(key), name) for key, name in names.items()}


def demo_cache() -> Path:
    return Path(slicer.app.cachePath) / f"SimpleBAD-demo-{VERSION}"
