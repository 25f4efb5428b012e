"""From two scored exams to the current one's findings, each with its change."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...alignment.aligned_study import AlignedStudy
from ...core.change import CHANGES, NEW, RESOLVED
from ...core.notices import NOTE, WARNING, Notice
from ...core.options import ExamineOptions
from ...core.study_record import Finding, PriorExam, prior_file, subtraction_file
from ...io.grids import RAS_TO_LPS, Grid, apply
from ...methods.protocol import NormalisedStudy, ScoreMap
from ...runtime.threads import side_by_side
from ..clusters import Cluster
from ..detection import Findings, find, outlined
from .comparison import Comparison, Exam
from .display import shown_prior, shown_subtraction
from .refusals import days_between, header_notices, registration_notices, shared_sequences
from .registration import register_directly
from .resolution import PlacedScan
from .verdicts import Verdict

_MOST_ATTEMPTS = 2  # sequences on which the direct registration is tried


@dataclass(frozen=True, eq=False)
class ScoredExam:
    study: NormalisedStudy
    score_map: ScoreMap  # of the method that gives findings
    healthy_rate: Callable[[float], float | None]

    def described(self, clusters: Sequence[Cluster]) -> Findings:
        return find(self.score_map, self.study, -np.inf, self.healthy_rate, clusters)


@dataclass(frozen=True, eq=False)
class FollowUp:
    findings: Findings  # with the resolved ones
    prior: PriorExam
    change: np.ndarray  # (z, y, x) on the lattice, like the bool `changed`
    changed: np.ndarray
    images: dict[str, tuple[np.ndarray, Grid]]  # by file, in the current reference's space
    notices: list[Notice]


def follow_up(then: ScoredExam, now: ScoredExam, threshold: float, options: ExamineOptions) -> FollowUp:
    """Both exams are read at the one threshold."""
    prior, current = then.study.aligned, now.study.aligned
    names = shared_sequences(prior, current)
    for name in names[:_MOST_ATTEMPTS]:
        if (registration := register_directly(prior, current, name, current.device)).passed:
            break
    notices = list(header_notices(prior.loaded, current.loaded, options.same_patient, options.any_order))
    notices += registration_notices(registration, prior.loaded, current.loaded, options.same_patient)

    to_prior, earlier = registration.to_prior, outlined(then.score_map, then.study)
    before = Exam(
        {name: PlacedScan(prior.scans[name], prior.alignment.transforms[name] @ to_prior) for name in names},
        [cluster.moved(np.linalg.inv(to_prior)) for cluster in earlier],
    )
    after = Exam(
        {name: PlacedScan(current.scans[name], current.alignment.transforms[name]) for name in names},
        outlined(now.score_map, now.study),
    )
    comparison = Comparison.of(before, after, threshold, current.device)

    record = PriorExam(prior.loaded.study.id, {}, {}, {}, days_between(prior.loaded, current.loaded))
    for name, pair in comparison.pairs.items():
        old = before.scans[name]
        record.sequences[name], record.series[name] = str(old.scan.path.absolute()), old.scan.description
        record.transforms[name] = (old.transform @ pair.distortion.linear @ np.linalg.inv(current.to_patient)).tolist()
    images = _shown(before, after, comparison, current)
    changed = np.zeros(comparison.change.shape, bool)
    for verdict in comparison.verdicts:
        changed.flat[verdict.changed] |= verdict.is_finding
    notices += _limits(comparison, names, current.sequences, prior.notices)
    findings = _listed(comparison.verdicts, then, now, to_prior)
    return FollowUp(findings, record, comparison.change, changed, images, notices)


def _shown(then: Exam, now: Exam, comparison: Comparison, current: AlignedStudy) -> dict[str, tuple[np.ndarray, Grid]]:
    def image(file: str) -> tuple[np.ndarray, Grid]:
        name = names[file]
        old, new, pair = then.scans[name], now.scans[name], comparison.pairs[name]
        values, grid = shown_prior(old, new, pair) if file == prior_file(name) else shown_subtraction(new, pair)
        return values, Grid(grid.size, current.to_patient @ np.linalg.inv(new.transform) @ grid.to_world)

    names = {file_of(name): name for file_of in (prior_file, subtraction_file) for name in comparison.pairs}
    return dict(zip(names, side_by_side(image, names, in_turn=current.device.type != "cpu"), strict=True))


def _listed(verdicts: Sequence[Verdict], then: ScoredExam, now: ScoredExam, to_prior: np.ndarray) -> Findings:
    """Numbered by their change and then by strength, and the candidates after them."""

    def rank(verdict: Verdict) -> tuple[int, float]:
        return CHANGES.index(verdict.change) if verdict.is_finding else len(CHANGES), -verdict.cluster.strength

    verdicts = sorted((each for each in verdicts if each.is_finding or each.change != RESOLVED), key=rank)
    present = now.described([verdict.cluster for verdict in verdicts if verdict.change != RESOLVED])
    gone = [verdict.cluster.moved(to_prior) for verdict in verdicts if verdict.change == RESOLVED]
    described, resolved = iter(present.described), iter(then.described(gone).described if gone else ())
    to_patient = now.study.aligned.to_patient
    findings = replace(present, described=[], candidates=[], outlines={})  # only the candidates' numbers move
    for number, verdict in enumerate(verdicts, 1):
        if verdict.change == RESOLVED:
            finding = _as_resolved(next(resolved), verdict.cluster.peak, to_patient)
        else:
            finding = next(described)
            finding = replace(finding, prior_volume_ml=_prior_volume(finding, verdict))
        findings.outlines[number] = verdict.cluster.outline.moved(to_patient)
        listed = findings.described if verdict.is_finding else findings.candidates
        listed.append(replace(finding, number=number, change=verdict.change))
    return findings


def _prior_volume(finding: Finding, verdict: Verdict) -> float | None:
    if verdict.prior_volume_mm3 is None:
        return 0.0 if verdict.change == NEW else None
    return round(float(finding.volume_ml * verdict.prior_volume_mm3 / verdict.cluster.outline.volume_mm3), 4)


def _as_resolved(finding: Finding, peak: np.ndarray, to_patient: np.ndarray) -> Finding:
    """As the prior exam shows it, at its place in the current one."""
    return replace(
        finding,
        peak_mni=apply(RAS_TO_LPS, peak).round(1).tolist(),
        peak_ras=apply(RAS_TO_LPS @ to_patient, peak).round(1).tolist(),
        prior_volume_ml=finding.volume_ml,
        volume_ml=0.0,
        enhancing_ml=None,
    )


def _limits(comparison: Comparison, shared: list[str], current: list[str], of_prior: list[Notice]) -> Iterator[Notice]:
    for notice in of_prior:
        if notice.severity == WARNING:
            yield replace(notice, text=f"In the prior exam: {notice.text}".strip())
    if lacking := [name for name in current if name not in shared]:
        yield Notice("not_compared", NOTE, f"The prior exam has no {', '.join(lacking)} to compare with.")
    if unmatched := [name for name in shared if name not in comparison.pairs]:
        text = f"{', '.join(unmatched)} was not compared: the two exams' scans differ too much, or share too little."
        yield Notice("not_compared", WARNING, text)
    if count := len(comparison.missed):
        text = f"Of the prior exam's findings, {count} could not be compared: this exam does not show that place."
        yield Notice("not_compared", WARNING, text)
