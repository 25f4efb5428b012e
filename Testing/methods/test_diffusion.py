import numpy as np
import pytest
import torch
from scipy import ndimage

from SimpleBADLib.findings.describer import Describer
from SimpleBADLib.findings.outlines import resampled
from SimpleBADLib.methods.fused.diffusion import diffusion_evidence
from SimpleBADLib.methods.fused.volumes import opened
from SimpleBADLib.methods.fused.zones import Zone, zone_map
from Testing.methods.painted_heads import GRID, POINTS, ball, outline_of, painted_head

INFARCT = {"DWI": 2.0, "DWI_b0": 1.1, "ADC": 0.55}
LACUNE, SHINE_THROUGH = ball((-22, -14, 10), 8), ball((28, 20, 24), 10)
# Thin, and brighter than any infarct, above the right mastoid. The left temporal lobe has a large infarct instead.
PILE_UP = ball((52, -12, -30), 24) & (np.abs(POINTS[..., 1] + 12) < 3)
TEMPORAL = ball((-50, -12, -28), 22)
LESIONS = (
    (LACUNE, INFARCT),
    (TEMPORAL, INFARCT),
    (SHINE_THROUGH, {"DWI": 1.5, "DWI_b0": 2.2, "ADC": 1.5}),
    (PILE_UP, {"DWI": 3.0, "DWI_b0": 3.2}),
)


@pytest.mark.parametrize("sequences", [("DWI", "ADC"), ("DWI", "DWI_b0"), ("DWI",)])
def test_infarcts_outrank_a_brighter_artefact_and_only_a_low_adc_is_called_restricted(sequences):
    head = painted_head(sequences, *LESIONS)
    evidence = diffusion_evidence(head)
    scores = resampled(evidence.scores.numpy(), evidence.grid.to_index, GRID, 0)
    assert min(scores[LACUNE].max(), np.median(scores[TEMPORAL])) > 5 > scores[PILE_UP].max()
    assert scores[~ndimage.binary_dilation(LACUNE | TEMPORAL | SHINE_THROUGH, iterations=2)].max() < 5
    describer = Describer(head, np.eye(4), [])
    patterns = [describer.describe(1, outline_of(mask)).pattern for mask in (LACUNE, SHINE_THROUGH)]
    assert patterns[0] == ("restricted diffusion" if len(sequences) > 1 else "bright on DWI")
    assert patterns[1].startswith("bright on")


def test_a_zone_is_a_gaussian_in_both_hemispheres():
    zones = Zone("a", (30, -20, 10), (5, 10, 20), 2), Zone("b", (0, 40, 0), (8, 8, 8), 1)
    mirrored = np.concatenate([np.abs(POINTS[..., :1]), POINTS[..., 1:]], -1)
    each = [zone.height * np.exp(-np.square((mirrored - zone.centre) / zone.widths).sum(-1) / 2) for zone in zones]
    np.testing.assert_allclose(zone_map(zones, torch.device("cpu")), np.max(each, 0), atol=1e-5)


def test_opening_equals_scipys():
    values = torch.randn(12, 14, 16, generator=torch.Generator().manual_seed(0))
    np.testing.assert_array_equal(opened(values, 2), ndimage.grey_opening(values, 5, mode="nearest"))
