"""Rough time on two CPU cores, and disk space, for training. They are known before any image is read."""

from dataclasses import astuple, dataclass

from .options import DEFAULT_EPOCHS

# At 1 mm.
_REGION_VOXELS = {"head": 4_200_000, "brain": 1_880_000}
_GRID_VOXELS = 192 * 224 * 192
_REGISTRATION_SECONDS = {"torch": 0.2, "ants": 20.0}
_RESAMPLING_AND_FITTING_SECONDS = 0.2
_AUTOENCODER_STEP_SECONDS = 7.0  # between bfloat16 and float32
_AUTOENCODER_BYTES = 1_060_000_000
_CHECKPOINT_COPIES = 8  # current and best weights and Adam's two moments, twice while one checkpoint replaces another
# At either spacing.
_FUSED_SECONDS = 0.2
_FUSED_NORM_BYTES = 8_900_000
_FUSED_STUDY_BYTES = 5_200_000
_FUSED_IMAGE_BYTES = 1_700_000


@dataclass(frozen=True)
class TrainingSize:
    studies: int
    sequences: int
    spacing: int
    epochs: int = DEFAULT_EPOCHS
    engine: str = "torch"
    region: str = "head"

    @property
    def images(self) -> int:
        return self.studies * self.sequences

    @property
    def voxels(self) -> int:
        return _REGION_VOXELS[self.region] // self.spacing**3


@dataclass(frozen=True)
class TrainingCost:
    seconds: float = 0
    model_bytes: int = 0
    private_bytes: int = 0
    cache_bytes: int = 0
    checkpoint_bytes: int = 0  # a part of the cache's

    def __add__(self, other: "TrainingCost") -> "TrainingCost":
        return TrainingCost(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))


def alignment_cost(size: TrainingSize) -> TrainingCost:
    """What every model needs: the aligned studies and the atlas."""
    seconds = size.images * (_REGISTRATION_SECONDS[size.engine] + _RESAMPLING_AND_FITTING_SECONDS / size.spacing**3)
    atlas = 8 * size.sequences * size.voxels + _GRID_VOXELS // size.spacing**3
    return TrainingCost(seconds, atlas, cache_bytes=(2 * size.images + size.studies) * size.voxels)


def no_cost(size: TrainingSize) -> TrainingCost:
    return TrainingCost()


def covariance_cost(size: TrainingSize) -> TrainingCost:
    return TrainingCost(model_bytes=2 * size.sequences * (size.sequences + 1) * size.voxels)


def projection_cost(size: TrainingSize) -> TrainingCost:
    return TrainingCost(private_bytes=2 * size.images * size.voxels)


def autoencoder_cost(size: TrainingSize) -> TrainingCost:
    seconds = size.epochs * size.studies * _AUTOENCODER_STEP_SECONDS / size.spacing**3
    weights = _AUTOENCODER_BYTES // size.spacing**3
    return TrainingCost(seconds, weights, 0, _CHECKPOINT_COPIES * weights, _CHECKPOINT_COPIES * weights)


def fused_cost(size: TrainingSize) -> TrainingCost:
    cache = size.studies * _FUSED_STUDY_BYTES + size.images * _FUSED_IMAGE_BYTES
    return TrainingCost((size.studies + size.images) * _FUSED_SECONDS, size.sequences * _FUSED_NORM_BYTES, 0, cache)


def describe_bytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
