import numpy as np
import pytest
from scipy import ndimage

from SimpleBADLib.findings.describer import Describer
from SimpleBADLib.findings.pattern import prevailing
from SimpleBADLib.findings.regions import labels_at, labels_of
from SimpleBADLib.io.grids import affine
from SimpleBADLib.methods.fused.diffusion import diffusion_evidence, has_infarct
from SimpleBADLib.methods.fused.enhancement import enhancement_evidence
from Testing.methods.painted_heads import DEPTH, GRID, POINTS, ball, outline_of, painted_head

X, Y, Z = np.moveaxis(POINTS, -1, 0)
BRIGHT, FLUID, BLOOD = {"FLAIR": 1.9, "T1": 0.7}, {"FLAIR": 0.2, "T1": 0.2, "T2star": 1.4}, {"T2star": 0.3}
VENTRICLE = np.isin(labels_at(POINTS.reshape(-1, 3)), labels_of("lateral ventricle")).reshape(GRID.shape)
WIDENED = ndimage.binary_dilation(VENTRICLE, iterations=4) & (X > 8) & (Y < -25) & (Z > 4) & (DEPTH > 15)
ON_ITS_WALL = ball(POINTS[WIDENED][Z[WIDENED].argmax()] + (0, 0, 4), 9) & ~WIDENED
THICK_COLLECTION = ball((55, -60, 20), 100) & (DEPTH < 11) & (Z > -5)
CASES = {
    "enlarged ventricle": (WIDENED & ~VENTRICLE, FLUID, "ventricular", "like fluid", "lateral ventricle"),
    "on the wall of it": (ON_ITS_WALL, BRIGHT, "periventricular", "bright on FLAIR", ""),
    "centrum semiovale": (ball((-24, -16, 40), 7), BRIGHT, "deep", "bright on FLAIR", "white matter"),
    "thalamus": (ball((-13, -19, 6), 9), BLOOD, "deep", "dark on T2*", "thalamus"),
    "pons": (ball((0, -26, -34), 9), BRIGHT, "infratentorial", "bright on FLAIR", "pons"),
    "below the cortex": (ball((16, 40, 32), 8), BRIGHT, "juxtacortical", "bright on FLAIR", "frontal"),
    "cortex": (ball((52, 24, 24), 10), BRIGHT, "cortical", "bright on FLAIR", "frontal gyrus"),
    "thick collection": (THICK_COLLECTION, BRIGHT, "extra-axial", "bright on FLAIR", "extra-axial over"),
    "collection": (ball((-50, 10, 50), 60) & (DEPTH < 5), BRIGHT, "extra-axial", "bright on FLAIR", "extra-axial over"),
}


@pytest.fixture(scope="module")
def head():
    return painted_head(("T1", "FLAIR", "T2star"), (WIDENED, FLUID), *(case[:2] for case in CASES.values()))


@pytest.fixture(scope="module")
def describer(head):
    return Describer(head, np.eye(4), [])


@pytest.mark.parametrize("name", CASES)
def test_location_pattern_and_region_follow_the_patients_own_anatomy(describer, name):
    mask, _, location, pattern, region = CASES[name]
    finding = describer.describe(1, outline_of(mask))
    assert (finding.location, finding.pattern, finding.enhancing_ml) == (location, pattern, None)
    assert region in finding.region


def test_a_readers_outline_is_described_like_a_finding_and_keeps_its_strength(head):
    to_patient = affine(np.diag([0.9, 0.8, 0.9]), (5, -8, 20))
    describer, pons, thalamus = (
        Describer(head, to_patient, []),
        *(outline_of(CASES[n][0]) for n in ("pons", "thalamus")),
    )
    found = describer.describe(2, pons, strength=7, shown_on="FLAIR")
    assert describer.redescribe(2, found, pons.moved(to_patient)) == found
    moved, added = (describer.redescribe(2, old, thalamus.moved(to_patient)) for old in (found, None))
    assert (moved.strength, moved.side, moved.pattern) == (7, "left", "dark on T2*")
    assert np.isnan(added.strength) and (added.location, added.shown_on) == ("deep", "T2star")


def test_opposite_parts_do_not_cancel():
    assert prevailing(np.array([8.0] * 2 + [-2.0] * 8 + [np.nan])) == 8
    assert prevailing(np.array([1.0] * 2 + [-3.0] * 8)) == -3 and np.isnan(prevailing(np.array([np.nan])))


@pytest.mark.parametrize(
    "missing",
    [
        {"T1": Z < 0, "T1ce": Z > 0, "DWI": Z < 0, "ADC": Z > 0},  # slabs that do not overlap
        {"T1ce": Z > -62, "DWI": Z > -62},  # too little to be used
        {"T1": Z > -62, "ADC": Z > -62},
    ],
)
def test_sequences_that_miss_a_finding_or_each_other_say_nothing_of_it(missing):
    lesion, sequences = CASES["centrum semiovale"][0], ("FLAIR", "T1", "T1ce", "DWI", "ADC")
    head = painted_head(sequences, (lesion, BRIGHT), *((where, {name: np.nan}) for name, where in missing.items()))
    for evidence in filter(None, (diffusion_evidence(head), enhancement_evidence(head))):
        assert evidence.scores.max() < 5
    finding = Describer(head, np.eye(4), ["T1ce"]).describe(1, outline_of(lesion))
    seen = {name for name in sequences if name not in missing or not missing[name][lesion].any()}
    assert set(finding.deviations) == seen and (finding.pattern, finding.location) == ("bright on FLAIR", "deep")
    assert finding.enhancing_ml == (0 if "T1ce" in seen else None) and has_infarct(head) == 0
