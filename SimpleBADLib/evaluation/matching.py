"""One study's findings against its lesions, on the mask's own grid."""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from ..core.study_record import StudyRecord
from ..findings.outlines import resampled
from ..io.grids import Grid, bounding_box
from .lesions import NEIGHBOURS, SMALLEST_MM3, Lesions


@dataclass(frozen=True, eq=False)
class Detections:
    """A map's findings and, where it has them, its weaker candidates."""

    labels: np.ndarray  # (z, y, x): each under its number, from 1
    grid: Grid  # in template points
    strengths: np.ndarray  # (numbers,)

    @classmethod
    def above(cls, scores: np.ndarray, grid: Grid, threshold: float) -> "Detections":
        """For a map that lists no findings: its clusters that are large enough to count."""
        raised = scores >= threshold
        labels, count = ndimage.label(raised, NEIGHBOURS)
        owners, peaks = labels[raised], np.full(count + 1, -np.inf)
        np.maximum.at(peaks, owners, scores[raised])
        large = np.bincount(owners, minlength=count + 1) * grid.spacing.prod() >= SMALLEST_MM3
        labels[raised] = (np.cumsum(large) * large)[owners]
        return cls(labels, grid, peaks[large])

    @classmethod
    def listed(cls, record: StudyRecord, images: list[np.ndarray], grid: Grid, threshold: float) -> "Detections":
        """From a result's label images, the findings' first. No rounded strength crosses the threshold."""
        labels = images[0].astype(np.int32)
        for weaker in images[1:]:
            labels = np.where(labels > 0, labels, weaker)
        findings = [max(finding.strength, threshold) for finding in record.findings or ()]
        candidates = [min(candidate.strength, np.nextafter(threshold, 0)) for candidate in record.candidates]
        return cls(labels, grid, np.array(findings + candidates))


@dataclass
class Matches:
    """Enough to count hits and false findings at any threshold from the weakest detection's upwards."""

    strengths: list[float] = field(default_factory=list)  # of each detection
    is_true: list[bool] = field(default_factory=list)  # whether it touches the mask
    found_at: list[float] = field(default_factory=list)  # for each lesion, the strongest detection that touches it

    def found(self, threshold: float) -> np.ndarray:
        return np.array(self.found_at) >= threshold

    def sensitivity(self, threshold: float) -> float:
        return float(self.found(threshold).mean()) if self.found_at else np.nan

    def findings(self, threshold: float) -> int:
        return int((np.array(self.strengths) >= threshold).sum())

    def false_findings(self, threshold: float) -> int:
        return int(((np.array(self.strengths) >= threshold) & ~np.array(self.is_true, bool)).sum())

    def f1(self, threshold: float) -> float:
        sensitivity, findings = self.sensitivity(threshold), self.findings(threshold)
        precision = 1 - self.false_findings(threshold) / findings if findings else 0
        return 2 * sensitivity * precision / (sensitivity + precision) if sensitivity else sensitivity

    def first_is_true(self, threshold: float) -> bool:
        return self.findings(threshold) > 0 and self.is_true[int(np.argmax(self.strengths))]


def match(detections: Detections, threshold: float, lesions: Lesions) -> tuple[Matches, float, float]:
    """Also the Dice of the findings against the whole mask, and their volume in millilitres."""
    labels = np.zeros(lesions.grid.shape, detections.labels.dtype)
    if box := bounding_box(detections.labels > 0):
        labels = resampled(detections.labels[box], detections.grid.cropped(box).to_index, lesions.grid, order=0)
    strengths, touching = np.r_[-np.inf, detections.strengths], labels[lesions.inside]
    found_at = np.full(len(lesions.volumes_ml), -np.inf)
    np.maximum.at(found_at, lesions.owners, strengths[touching])
    is_true = np.isin(np.arange(1, len(strengths)), touching)
    matches = Matches(detections.strengths.tolist(), is_true.tolist(), found_at[lesions.counted].tolist())
    marked = np.count_nonzero(strengths[labels[labels > 0]] >= threshold)
    dice = 2 * np.count_nonzero(strengths[touching] >= threshold) / (marked + len(touching))
    return matches, dice, marked * lesions.voxel_ml
