"""The cohort's mean and spread at each voxel, on which every method builds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from .blocks import rows, spans, values_that_fit
from .cohort import Cohort

VARIANCE_FLOOR = 1e-4  # in units of a study's own variance

_VALUES_PER_READ = 1 << 26
_VALUES_PER_BLOCK = 1 << 21


def required_studies(studies: int) -> int:
    """How many of a sequence's studies must cover a voxel. A spread from fewer is often far too small."""
    return max(3, min(studies // 2, 10))


@dataclass(frozen=True, eq=False)
class Deviations:
    """One block of a cohort, centred. The next block reuses its memory, since fresh pages cost more than the sums."""

    voxels: slice
    centred: torch.Tensor  # (studies, sequences, block), 0 where a study has no data
    count: torch.Tensor  # (sequences, block), like the rest
    mean: torch.Tensor  # NaN where too few studies have data
    variance: torch.Tensor
    scratch: torch.Tensor  # like `centred`, for anyone to overwrite


def deviations(cohort: Cohort) -> Iterator[Deviations]:
    """The cohort in blocks, which get shorter as it grows, so that memory stays level."""
    studies, sequences, voxels = cohort.shape
    buffers = cohort.read(slice(1), slice(1)).new_empty(0)
    # A CPU works through each read in blocks that fit its cache. A GPU takes it whole.
    per_read = values_that_fit(buffers.device, _VALUES_PER_READ)
    per_block = _VALUES_PER_BLOCK if buffers.is_cpu else per_read
    block = max(per_block // (studies * sequences) // 64, 4) * 64
    required = buffers.new_tensor([[required_studies(count)] for count in cohort.studies_per_sequence])
    for read in spans(voxels, block * (per_read // per_block)):
        values = cohort.read(slice(None), read)
        for part in spans(values.shape[2], block):
            centred, present = buffers.resize_(2, *values[:, :, part].shape)
            torch.nan_to_num(values[:, :, part], out=centred)
            torch.eq(centred, values[:, :, part], out=present)
            count = present.sum(0)
            mean = centred.sum(0).div_(count.clamp(min=1))
            centred.addcmul_(present, mean, value=-1)
            variance = torch.mul(centred, centred, out=present).sum(0).div_((count - 1).clamp_(min=1))
            mean.masked_fill_(count < required, torch.nan)
            where = slice(read.start + part.start, read.start + part.stop)
            yield Deviations(where, centred, count, mean, variance.clamp_(min=VARIANCE_FLOOR), scratch=present)
        del values


@dataclass(frozen=True, eq=False)
class Atlas:
    mean: torch.Tensor  # (sequences, voxels), like the rest; NaN where unknown
    deviation: torch.Tensor

    @classmethod
    def empty(cls, sequences: int, voxels: int, device: torch.device) -> "Atlas":
        mean = torch.empty(sequences, voxels, device=device)
        return cls(mean, torch.empty_like(mean))

    def learn(self, block: Deviations) -> None:
        self.mean[:, block.voxels] = block.mean
        torch.sqrt(block.variance, out=self.deviation[:, block.voxels])

    def z(self, values: torch.Tensor, channels: Sequence[int], voxels: slice = slice(None)) -> torch.Tensor:
        """The z-scores of (len(channels), all voxels) in a range of voxels."""
        index = rows(channels, len(self.mean))
        return (values[:, voxels] - self.mean[index, voxels]).div_(self.deviation[index, voxels])

    def z_if_left_out(self, values: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
        """The z-scores that a training study (sequences, voxels) would have, had the atlas been fitted without it.

        The atlas does not keep the `count` of studies at each voxel, since it would show a patient's mask.
        """
        centred = values - self.mean
        apart = centred * count / (count - 1)
        variance = ((count - 1) * self.deviation**2 - centred * apart) / (count - 2)
        return apart / variance.clamp(min=VARIANCE_FLOOR).sqrt()
