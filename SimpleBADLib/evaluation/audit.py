"""Is a score about the lesions at all? Whatever still separates the groups without them says that it may not be."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..alignment.template import Region
from ..core.evaluation_record import CONFOUNDED, NO_EVIDENCE, UNDETERMINED, Audit, MethodAudit, Separation
from ..core.progress import Listener, ignore, tracked
from ..io.study import HEALTHY, PATHOLOGICAL
from ..model.appearance import Appearance, features
from .bootstrap import SEED
from .comparisons import in_pairs
from .separation import covariate_separation, separation
from .study_measures import MARGIN_MM, StoredStudy, StudyScore

FEWEST_STUDIES = 8  # in each group
SCORE_ALPHA = 0.01
APPEARANCE_ALPHA = 0.01  # shared among all features of all sequences
COVARIATE_ALPHA = 0.05
# A large cohort makes any difference significant, so it must also be of this size.
SCORE_AUC, APPEARANCE_AUC = 0.65, 0.75
_LISTED = 3

LIMITS = (
    "The audit cannot tell another scanner from disease that reaches beyond the mask: mass effect, atrophy, unmarked "
    "lesions or surgery also separate the groups. For maps from elsewhere, it cannot undo what a lesion did to their "
    "normalisation. No evidence is not proof of absence: a small cohort reveals only large differences."
)


@dataclass(frozen=True, eq=False)
class LesionFree:
    """Each healthy and each masked study without the lesion of its pair. A study in several pairs has their mean."""

    truth: np.ndarray  # (studies,), like the arrays below
    whole: dict[str, np.ndarray]  # by method: the study scores with nothing removed
    masked: dict[str, np.ndarray]
    rescored: dict[str, np.ndarray]
    looks: dict[str, np.ndarray]  # by sequence and feature


def remove_lesions(
    studies: Sequence[StoredStudy],
    methods: Sequence[str],
    region: Region,
    study_score: StudyScore,
    device: torch.device,
    listener: Listener = ignore,
) -> LesionFree:
    healthy = [study for study in studies if study.measures.label == HEALTHY]
    masked = [study for study in studies if study.measures.lesion_volumes_ml]
    pairs, appearance = in_pairs(healthy, masked), Appearance(region)
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    looks: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for control, patient in tracked(pairs, "Auditing", listener):
        control_voxels, patient_voxels = control.voxels(device), patient.voxels(device)
        margin = patient_voxels.margin
        for method in set(methods) & set(control_voxels.maps):
            without = control_voxels.maps[method].masked_fill(margin, torch.nan)
            scores[control.measures.id, method].append(study_score(method, without))
        for study, voxels in ((control, control_voxels), (patient, patient_voxels)):
            for sequence, sample in voxels.looks.items():
                looks[sequence][study.measures.id].append(appearance.describe(sample, margin))

    members = [study.measures for study in (*healthy, *masked)] if pairs else []

    def column(method: str, measure: str) -> np.ndarray:
        values = np.full(len(members), np.nan)
        for index, study in enumerate(members):
            if method in study.rows:
                of_pairs = scores[study.id, method] if measure != "score" else []
                values[index] = np.mean(of_pairs) if of_pairs else getattr(study.rows[method], measure)
        return values

    described: dict[str, np.ndarray] = {}
    for sequence, by_study in looks.items():
        unknown = [np.nan * next(iter(by_study.values()))[0]]
        table = np.array([np.mean(by_study.get(study.id, unknown), 0) for study in members])
        described |= {f"{sequence} {name}": values for name, values in features(table).items()}
    whole, without_lesion, rescored = (
        {method: column(method, measure) for method in methods}
        for measure in ("score", "score_without_lesion", "score_rescored")
    )
    truth = np.array([study.label == PATHOLOGICAL for study in members], dtype=bool)
    return LesionFree(truth, whole, without_lesion, rescored, described)


def _enough(found: Separation | None) -> bool:
    return found is not None and min(found.healthy, found.pathological) >= FEWEST_STUDIES


def _flag(found: Separation, alpha: float, auc: float) -> bool:
    """In either direction: blur lowers scores, and hides lesions as surely as noise fakes them."""
    found.flagged = _enough(found) and found.p < alpha and max(found.auc, 1 - found.auc) >= auc
    return found.flagged


def audit_covariates(rows: Sequence[Mapping[str, str]], truth: np.ndarray, seed: int = SEED) -> list[Separation]:
    names = dict.fromkeys(name for row in rows for name in row)
    tested = (covariate_separation(name, [row.get(name, "") for row in rows], truth, seed) for name in names)
    covariates = [found for found in tested if found]
    for found in covariates:
        found.flagged = found.p < COVARIATE_ALPHA
    return covariates


def audit(free: LesionFree, covariates: list[Separation], labels: Sequence[str]) -> Audit:
    """`labels` are those of all evaluated studies. Covariates are reported, and the images decide."""
    tested = (separation(name, values, free.truth) for name, values in free.looks.items())
    appearance = [found for found in tested if found]
    differing = [found for found in appearance if _flag(found, APPEARANCE_ALPHA / len(appearance), APPEARANCE_AUC)]
    verdicts, evidence = {}, {}
    for method in free.whole:
        checks = MethodAudit(
            "",
            separation("study score", free.whole[method], free.truth),
            separation("study score without the lesion", free.masked[method], free.truth),
            separation("study score, rescored without the lesion", free.rescored[method], free.truth),
        )
        deciding = checks.rescored or checks.without_lesion
        if deciding and checks.with_lesion and _enough(deciding):
            separates = _flag(deciding, SCORE_ALPHA, SCORE_AUC)
            verdicts[method] = CONFOUNDED if separates or differing else NO_EVIDENCE
            checks.explanation = _explain(checks.with_lesion, deciding, differing)
        else:
            verdicts[method], checks.explanation = UNDETERMINED, _what_is_missing(deciding, labels)
        if uneven := [found for found in covariates if found.flagged]:
            checks.explanation += f" The groups also differ in {_listing(uneven)}."
        evidence[method] = checks
    return Audit(verdicts, evidence, appearance, covariates, MARGIN_MM, LIMITS)


def _figures(found: Separation) -> str:
    return f"AUC {found.auc:.2f}, p = {found.p:.2g}"


def _listing(found: list[Separation]) -> str:
    strongest = sorted(found, key=lambda item: item.p)[:_LISTED]
    rest = f", and {len(found) - _LISTED} more" if len(found) > _LISTED else ""
    return ", ".join(f"{item.name} ({_figures(item)})" for item in strongest) + rest


def _explain(whole: Separation, free: Separation, differing: list[Separation]) -> str:
    text = f"Study scores give AUC {whole.auc:.2f}. With the lesions and {MARGIN_MM:g} mm around them removed, they "
    if free.flagged:
        side = "higher" if free.auc > 0.5 else "lower"
        text += (
            f"are still {side} in the pathological studies ({_figures(free)}): the score responds to something else."
        )
    else:
        text += f"do not clearly separate the groups ({_figures(free)})."
    if differing:
        return (
            f"{text} Away from the lesions the groups' images differ in {_listing(differing)}, so a difference "
            "between the groups cannot be credited to the lesions."
        )
    return f"{text} No clear difference in noise, sharpness, contrast or shading was found."


def _what_is_missing(deciding: Separation | None, labels: Sequence[str]) -> str:
    for label in (HEALTHY, PATHOLOGICAL):
        if label not in labels:
            return f"There are no {label} studies to compare with."
    if deciding is None:
        return "The lesions cannot be removed: this needs a map of a healthy study, and one of a study with a mask."
    return (
        f"There are {deciding.healthy} healthy studies and {deciding.pathological} with a mask, and a verdict needs "
        f"{FEWEST_STUDIES} of each."
    )
