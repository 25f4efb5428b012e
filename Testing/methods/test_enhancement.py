import numpy as np
import pytest
from scipy import ndimage

from SimpleBADLib.findings.describer import Describer
from SimpleBADLib.methods.fused.enhancement import Enhancement
from Testing.methods.painted_heads import DEPTH, GRID, POINTS, ball, outline_of, painted_head

X, Y, Z = np.moveaxis(POINTS, -1, 0)
TUMOUR, CORE = ball((30, -10, 30), 30), ball((30, -10, 30), 20)
RING = TUMOUR & ~CORE
DURAL, NODULE, BLEED = ball((-48, 22, 38), 20), ball((-42, -62, 30), 9), ball((-26, -20, 36), 14)
OEDEMA = ball((46, 28, 10), 16)
VESSEL = (np.hypot(X - 46.5, Z - 10.5) < 1.5) & (np.abs(Y - 25) < 22) & (DEPTH > 0)
SINUS = (np.hypot(X, DEPTH - 3) < 5) & (Z > 0)
LESIONS = (
    (OEDEMA, {"T1": 0.7, "T1ce": 0.7}),
    (RING | DURAL | NODULE | VESSEL | SINUS, {"T1": 0.72, "T1ce": 1.7}),
    (CORE, {"T1": 0.4, "T1ce": 0.4}),
)


@pytest.fixture(scope="module")
def paired():
    return painted_head(("T1", "T1ce"), *LESIONS, (BLEED, {"T1": 1.7, "T1ce": 1.7}))


@pytest.mark.parametrize("with_t1", [True, False])
def test_masses_score_and_vessels_and_blood_do_not(paired, with_t1):
    scores = Enhancement.of(paired if with_t1 else painted_head(["T1ce"], *LESIONS)).scores.numpy()
    assert all(np.median(scores[mask]) > 5 for mask in (RING, DURAL, NODULE))
    assert scores[~ndimage.binary_dilation(TUMOUR | DURAL | NODULE, iterations=2)].max() < 5


def test_the_enhancing_part_is_the_ring_and_its_deviation_is_not_averaged_with_the_core(paired):
    describer = Describer(paired, np.eye(4), ["T1ce"])
    part, finding = describer.enhancing_part(outline_of(TUMOUR)).on(GRID), describer.describe(1, outline_of(TUMOUR))
    assert 2 * (part & RING).sum() / (part.sum() + RING.sum()) > 0.95
    assert finding.enhancing_ml == pytest.approx(0.008 * RING.sum(), rel=0.05)
    assert finding.pattern.startswith("enhancing") and finding.deviations["T1ce"] > 3 > -2 > finding.deviations["T1"]
    assert describer.describe(1, outline_of(DURAL)).location == "extra-axial"


def test_blood_and_a_vessel_that_crosses_a_finding_are_no_enhancing_part(paired):
    describer = Describer(paired, np.eye(4), ["T1ce"])
    assert [describer.describe(1, outline_of(mask)).enhancing_ml for mask in (BLEED, OEDEMA)] == [0, 0]


def test_nothing_is_said_of_enhancement_where_the_contrast_is_in_doubt(paired):
    finding = Describer(paired, np.eye(4), []).describe(1, outline_of(TUMOUR))
    assert finding.enhancing_ml is None and "enhancing" not in finding.pattern
