"""The fused method on heads made from the template."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from SimpleBADLib.alignment.skull import skull_box, skull_grid
from SimpleBADLib.alignment.template import model_grid
from SimpleBADLib.findings.detection import outlined
from SimpleBADLib.io.grids import apply
from SimpleBADLib.methods.fused.examination import Scoring, examine, fused_map
from SimpleBADLib.methods.fused.head import Head, template_anatomy
from SimpleBADLib.methods.fused.method import Fused
from SimpleBADLib.methods.fused.settings import USUAL_THRESHOLD
from SimpleBADLib.methods.fused.stored import examination_from, examination_tensors
from SimpleBADLib.methods.protocol import NotApplicableError
from Testing.template_heads import CPU, ball, head, in_template, offsets_from, scan_of, without_a_model

WHITE, DISTANCE = template_anatomy(CPU).tissues[0], template_anatomy(CPU).distance


@dataclass
class Seen:
    scores: torch.Tensor  # on the skull's box
    findings: list

    def names(self, lesions):
        """For each finding, which of the lesions holds its peak."""

        def holds(lesion, point):
            grid = skull_grid(2 if lesion.shape == DISTANCE.shape else 1)
            return lesion[*apply(grid.to_index, point).round().astype(int)[::-1]]

        peaks = [finding.peak for finding in self.findings]
        return sorted(next((name for name, own in lesions.items() if holds(own, peak)), "false") for peak in peaks)

    @property
    def marked(self):
        return torch.from_numpy(np.any([finding.outline.on(skull_grid(2)) for finding in self.findings], 0))

    def dice(self, lesion):
        return 2 * (self.marked & lesion).sum() / (self.marked.sum() + lesion.sum())


def seen(scans, spacing=2):
    study = without_a_model(in_template(scans), spacing)
    found = Fused().score(study)
    findings = [cluster for cluster in outlined(found, study) if cluster.strength >= USUAL_THRESHOLD]
    return Seen(found.volume[skull_box(spacing)], findings)


def test_dark_midline_and_symmetric_lesions_are_found_and_nothing_else():
    lesions = {
        "dark": ball((28, 20, 22), 7),
        "pons": ball((0, -26, -34), 5),
        "left thalamus": ball((-12, -19, 7), 5),
        "right thalamus": ball((12, -19, 7), 5),
    }
    t1, flair = head("T1"), head("FLAIR")
    for name, lesion in lesions.items():
        t1[lesion], flair[lesion] = (0.15, 0.1) if name == "dark" else (0.5, 1.1)
    assert seen({"T1": t1, "FLAIR": flair}).names(lesions) == sorted(lesions)


def test_units_and_a_coils_profile_hardly_change_the_map_and_a_mirrored_head_gives_the_mirrored_side():
    flair, lesion = head("FLAIR"), ball((30, -10, 30), 9)
    flair[lesion] = 1.0
    plain = seen({"FLAIR": flair}).scores
    torch.testing.assert_close(seen({"FLAIR": flair * 4096}).scores, plain, equal_nan=True)
    shaded = seen({"FLAIR": flair * (1 + offsets_from((0, 0, 0))[1] / 400)})
    assert shaded.names({"lesion": lesion}) == ["lesion"]
    assert float(shaded.scores[lesion].mean()) == pytest.approx(float(plain[lesion].mean()), rel=0.2)
    mirrored = seen({"FLAIR": flair.flip(-1)}).scores
    assert mirrored[lesion.flip(-1)].median() > USUAL_THRESHOLD > mirrored[lesion].max()


def test_rounding_errors_in_the_scans_do_not_grow():
    scans = {"T1": head("T1"), "FLAIR": head("FLAIR")}
    scans["FLAIR"][ball((30, -10, 30), 6)] = 0.9
    noise = 1e-7 * torch.randn(WHITE.shape, generator=torch.Generator().manual_seed(0))
    exact, rounded = seen(scans), seen({name: values * (1 + noise) for name, values in scans.items()})
    assert (exact.scores - rounded.scores).abs().nanmean() < 1e-4 and torch.equal(exact.marked, rounded.marked)


def test_a_lesion_that_is_left_out_leaves_no_evidence_on_its_own_voxels_either():
    flair, lesion, left_out = head("FLAIR"), ball((28, -10, 32), 6), torch.zeros(model_grid(2).shape, dtype=torch.bool)
    flair[lesion], left_out[skull_box(2)] = 1.1, ball((28, -10, 32), 9)
    hidden = Fused().score(without_a_model(in_template({"FLAIR": flair}).without(left_out))).volume
    assert hidden[skull_box(2)][lesion].isnan().all() and hidden.nan_to_num().max() < USUAL_THRESHOLD


def test_small_plaques_in_the_pons_and_the_corpus_callosum_are_found_although_they_lie_on_the_midline():
    flair, lesions = head("FLAIR"), {"pons": ball((0, -24, -32), 3.5), "splenium": ball((0, -38, 15), 3.5)}
    flair[lesions["pons"] | lesions["splenium"]] = 0.8
    assert seen({"FLAIR": flair}).names(lesions) == sorted(lesions)


def test_a_lesion_of_a_tenth_of_the_brain_does_not_hide_itself_and_other_sequences_leave_its_volume():
    flair, t2, lesion = head("FLAIR"), head("T2"), ball((30, -10, 20), 36) & (DISTANCE < -4)
    flair[lesion], t2[ball((30, -10, 20), 39) & (DISTANCE < -4)] = 0.95, 0.8
    alone, with_t2 = seen({"FLAIR": flair}), seen({"T2": t2, "FLAIR": flair})
    above = alone.scores >= USUAL_THRESHOLD
    assert 2 * (above & lesion).sum() / (above.sum() + lesion.sum()) > 0.8 and alone.dice(lesion) > 0.9
    assert with_t2.findings[0].outline.volume_mm3 == pytest.approx(alone.findings[0].outline.volume_mm3, rel=0.05)


def test_symmetric_confluent_disease_is_outlined():
    flair, lesion = head("FLAIR"), (ball((22, -15, 30), 21) | ball((-22, -15, 30), 21)) & (WHITE > 0.8)
    flair[lesion] *= 1.5
    assert lesion.sum() * 8 > 35_000 and seen({"FLAIR": flair}).dice(lesion) > 0.85


def test_a_wide_ventricle_is_no_part_of_the_plaque_along_it():
    flair, ventricle = head("FLAIR"), ball((16, -14, 26), 13)
    plaque = ball((26, -14, 30), 10) & ~ventricle
    flair[ventricle], flair[plaque] = 0.1, 0.95
    (bright,) = [own for own in seen({"FLAIR": flair}).findings if not own.apart]
    outline = torch.from_numpy(bright.outline.on(skull_grid(2)))
    assert outline[plaque].float().mean() > 0.8 and outline[ventricle].float().mean() < 0.05


def test_small_plaques_in_thick_slices_are_outlined_on_those_slices():
    flair = head("FLAIR", 1)
    lesions = {str(x): ball((x, y, 33.5), 3, 1) for x, y in ((24, 10), (-25, -12), (27, -30), (-22, 18))}
    for lesion in lesions.values():
        flair[lesion] = 0.85
    found = seen({"FLAIR": scan_of(flair, slices=5)})
    assert found.names(lesions) == sorted(lesions)
    for finding in found.findings:
        assert finding.outline.grid.spacing.tolist() == [1, 1, 5] and 60 < finding.outline.volume_mm3 < 180


def test_cortex_and_a_subdural_collection_are_found_and_marrow_is_not_examined():
    flair, sideways = head("FLAIR"), offsets_from((0, 0, 0))[2]
    lesions = {"cortex": ball((38, 40, 26), 5), "subdural": (DISTANCE.abs() < 7) & (DISTANCE < 0) & (sideways < -50)}
    marrow, table = ((depth < DISTANCE) & ball((45, -50, 55), 25) for depth in (-1, -5))
    flair[table] = 0.1
    flair[marrow | lesions["cortex"] | lesions["subdural"]] = 1.0
    found = seen({"FLAIR": flair})
    assert found.names(lesions) == sorted(lesions) and found.scores[marrow].isnan().float().mean() > 0.9
    assert all(found.marked[lesion].float().mean() > 0.7 for lesion in lesions.values())


def test_a_3_mm_spot_is_found_at_1_mm_and_an_equally_bright_vessel_is_not_a_spot():
    t1ce, spot = head("T1ce", 1), ball((26, -10, 34), 1.5, 1)
    across = offsets_from((-26, -10, 34), 1)
    vessel = (across[[0, 2]].norm(dim=0) <= 1.2) & (across[1].abs() < 20)
    t1ce[spot | vessel] = 1.35
    examination = examine(Head.of({"T1ce": scan_of(t1ce)}, {"T1ce": np.eye(4)}, CPU, resampled=t1ce[None]), t1ce[None])
    assert spot[*examination.spots.centre].tolist() == [True]
    found = seen({"T1ce": t1ce})
    assert "spot" in found.names({"spot": ball((26, -10, 34), 2, 1)})
    assert min(finding.outline.volume_mm3 for finding in found.findings) < 30


def test_each_voxel_is_scored_on_the_sequences_that_cover_it_and_the_rest_is_not_examined():
    t1, t2, flair = head("T1"), head("T2"), head("FLAIR")
    lesions = {"in T1's slab": ball((28, 20, 22), 8), "below it": ball((24, -62, -42), 9)}
    t1[lesions["in T1's slab"]], t2[lesions["below it"]] = 0.3, 0.9
    t1[:40] = t2[30:] = t1[66:] = flair[66:] = torch.nan
    found = seen({"T1": t1, "T2": t2, "FLAIR": flair})
    assert found.scores[66:].isnan().all() and found.scores[:66][DISTANCE[:66] < -4].isfinite().all()
    assert found.names(lesions) == sorted(lesions)
    flair[8:] = torch.nan
    assert seen({"T2": t2, "FLAIR": flair}).names(lesions) == ["below it"]
    with pytest.raises(NotApplicableError, match="too little"):
        seen({"FLAIR": flair})


def test_a_repeated_sequence_adds_no_evidence_and_a_users_name_takes_its_kinds_weights():
    flair = head("FLAIR")
    flair[ball((30, -10, 30), 9)] = 1.0
    once, repeated = seen({"FLAIR": flair}), seen({"FLAIR3D": flair, "FLAIR-repeat": flair})
    assert [own.strength for own in repeated.findings] == pytest.approx([once.findings[0].strength], rel=0.15)


def test_training_scores_a_cached_study_as_detection_scores_its_scans():
    scans = {"T1": head("T1"), "FLAIR": head("FLAIR")}
    scans["FLAIR"][ball((30, -10, 30), 3)], scans["T1"][:30] = 0.85, torch.nan
    stacked, aligned = torch.stack(list(scans.values())), in_template(scans)
    examination = examine(Head.of(aligned.scans, aligned.alignment.transforms, CPU), stacked)
    cached = examination_from(examination_tensors(examination), list(scans), CPU)
    scoring = Scoring(cached, None, [])
    scores, detected = fused_map(scoring.evidence(), cached.deviations.examined, 2), seen(scans).scores
    torch.testing.assert_close(scores, detected, atol=0.05, rtol=0.01, equal_nan=True)
    assert [evidence.kind for evidence in scoring.evidence([0])] == ["tissue"]
