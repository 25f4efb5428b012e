"""The constants of the fused method. Users get the defaults; the ablation benchmark varies them."""

from dataclasses import dataclass

from ...core.sequence_kinds import SequenceKind

USUAL_THRESHOLD = 5.0  # where findings start without a model


@dataclass(frozen=True)
class Settings:
    warp_steps: int = 9
    warp_reach_mm: float = 8.0
    warp_stiffness_mm: float = 3.0
    warp_damping: float = 0.4
    distrust: float = 1.2  # a neighbourhood that deviates by this many SD has half the weight in any fit
    bias_order: int = 2
    local_spread: float = 1.0  # 0: one spread for the whole brain
    csf_allowance: float = 0.5  # the share that is subtracted of a residual that CSF partial volume explains
    rim_mm: tuple[float, float] = (1.5, -4.5)  # evidence grows from none to full between these distances
    soft_clip_sd: float = 3.0  # beyond which a voxel's deviation grows logarithmically
    fine_mm: float = 1.0
    broad_mm: float = 4.0
    without_sulci: bool = True
    mirror: float = 0.5  # the part of a broad deviation that the same on the other side cancels
    own_surface: bool = True
    signed: bool = True
    knee: float = 6.0  # SD, beyond which a broad deviation counts in any sequence and direction
    knee_slope: float = 0.4
    support_mm: float = 9.0
    support_limit: float = 3.0
    fine_weight: float = 0.6  # of fine evidence without broad support
    specific_weight: float = 0.65  # of a bright deviation on FLAIR or DWI, whose noise reaches higher
    tissue: bool = True
    spot_weight: float = 0.9
    flair: bool = True
    follow_cortex: bool = True
    bright_zones: bool = True
    load_gain: float = 0.35  # by which plaques count for more in a patient who has several
    solid: bool = True
    masses: bool = True
    diffusion: bool = True
    enhancement: bool = True
    site_spread: float = 0.5
    site_prior: float = 10.0  # the weight, in studies, of the prior of mean 0 and variance 1

    def weights(self, kind: SequenceKind) -> tuple[float, float]:
        return kind.weights if self.signed else SequenceKind.weights


DEFAULTS = Settings()
