"""The reader's own outlines and threshold, in `outline` and in `export`."""

import shutil

import numpy as np
import pytest

import SimpleBADLib
from SimpleBADLib.core.review import Review
from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine, apply
from SimpleBADLib.io.images import write_image
from SimpleBADLib.result.reviewing import reviewed
from Testing.findings.known_result import a_head
from Testing.gui.stored import FOUND, MISSED, in_world, write_stored


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outline")
    return write_stored(folder / "result", a_head().write(folder / "patient").images)


@pytest.fixture
def result(original, tmp_path):
    return shutil.copytree(original, tmp_path / "result")


def draw(result, number, centre, mask):
    corner = apply(RAS_TO_LPS, in_world(centre)) - 2
    (result / "outlines").mkdir(exist_ok=True)
    write_image(result / "outlines" / f"{number}.nii.gz", mask, Grid(mask.shape[::-1], affine(np.eye(3), corner)))


def test_a_point_becomes_a_finding_after_the_candidates(result, tmp_path, simplebad):
    point = ",".join(map(str, in_world(MISSED)))
    assert simplebad("outline", result, "--out", tmp_path / "out", f"--at={point}")[0] == 0
    shutil.copytree(tmp_path / "out", result, dirs_exist_ok=True)
    (added,) = SimpleBADLib.export(result, tmp_path / "export").accepted
    assert added.number == 4 and np.allclose(added.peak_mni, MISSED, atol=2.5) and np.isnan(added.strength)


@pytest.mark.parametrize(
    ("option", "cause"), [("--at=1,2", "no point"), ("--at=a,b,c", "no point"), ("--at=900,0,0", "Nothing at that")]
)
def test_a_bad_point_is_named(result, tmp_path, simplebad, option, cause):
    status, error = simplebad("outline", result, "--out", tmp_path / "out", option)
    assert status == 2 and cause in error and not (tmp_path / "out").exists()


def test_parts_become_findings_and_crumbs_stay_with_the_nearest(result):
    mask = np.zeros((5, 5, 40), np.uint8)
    mask[:4, :4, :4] = mask[:, :, 30:35] = mask[0, 0, 7] = 1
    draw(result, 2, FOUND[1][0], mask)
    Review([2], names={2: "Plaque"}).save(result)
    review = reviewed(result, StudyRecord.load(result), None)
    assert [(one.number, one.volume_ml) for one in review.accepted] == [(2, 0.065), (4, 0.125)]
    assert review.verdicts[4] == "accepted, added by the reader" and review.review.names[4] == "Plaque"


def test_an_outline_under_a_candidates_number_but_elsewhere_is_an_added_finding(result):
    draw(result, 3, MISSED, np.ones((5, 5, 5), np.uint8))
    (result / "review.json").write_text('{"format": 1, "accepted": [3], "rejected": []}')
    review = reviewed(result, StudyRecord.load(result), None)
    assert review.verdicts[3] == "accepted, added by the reader" and np.isnan(review.accepted[0].strength)


@pytest.mark.parametrize(("threshold", "listed"), [(None, [1, 2]), (2.5, [1, 2, 3]), (7.5, [1]), (9, [])])
def test_accepting_all_takes_what_the_readers_threshold_lists(result, threshold, listed):
    Review(threshold=threshold).save(result)
    assert [one.number for one in reviewed(result, StudyRecord.load(result), "all").accepted] == listed
