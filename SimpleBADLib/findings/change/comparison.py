"""Compares two aligned exams of one patient: matches their images, maps the change and judges each lesion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...runtime.threads import side_by_side
from ..clusters import Cluster
from .differences import Difference
from .judging import judge
from .lattice import lattice, shape_for
from .pairs import ImagePair
from .readings import Signal
from .resolution import PlacedScan, common_blur
from .scores import ChangeMaps
from .sites import Lesion, labels_of, with_margin
from .verdicts import Verdict

_LEAST_AGREEMENT = 0.5  # a correlation. One head's exams reach 0.8 and more.


@dataclass(frozen=True, eq=False)
class Exam:
    """Everything is placed in the current exam's template points."""

    scans: Mapping[str, PlacedScan]  # those that both exams have, the best for change first
    clusters: Sequence[Cluster]  # findings and candidates, strongest first


@dataclass(frozen=True, eq=False)
class Comparison:
    verdicts: list[Verdict]
    change: np.ndarray  # (z, y, x) on the lattice
    pairs: dict[str, ImagePair]  # of the sequences that were compared
    missed: list[Cluster]  # the prior's findings where the two exams could not be compared

    @classmethod
    def of(cls, then: Exam, now: Exam, threshold: float, device: torch.device) -> "Comparison":
        first = next(iter(now.scans))
        grid = lattice(shape_for(common_blur(then.scans[first], now.scans[first])))
        earlier, current = ([Lesion.of(cluster, grid) for cluster in exam.clusters] for exam in (then, now))
        marks = with_margin(labels_of(earlier + current, grid), grid) > 0
        lesions = torch.from_numpy(marks).view(grid.shape).to(device)

        def subtracted(name: str) -> Difference | None:
            pair = ImagePair.of(then.scans[name], now.scans[name], lesions)
            return Difference.of(name, pair) if pair and pair.agreement() >= _LEAST_AGREEMENT else None

        differences = list(filter(None, side_by_side(subtracted, now.scans, in_turn=device.type != "cpu")))
        matched = {difference.sequence: difference.pair for difference in differences}
        maps, signals = ChangeMaps.of(differences, lesions), list(map(Signal.of, differences))
        missed = [
            lesion.cluster
            for lesion in earlier
            if lesion.cluster.strength >= threshold and not any(signal.covers(lesion.voxels) for signal in signals)
        ]
        return cls(judge(earlier, current, maps, signals, threshold), maps.overall, matched, missed)
