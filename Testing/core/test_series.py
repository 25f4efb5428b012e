import random

import pytest

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.sequence_kinds import SEQUENCE_KINDS
from SimpleBADLib.core.series import Series, identify
from SimpleBADLib.core.series_choice import Corrections, choose


def series(name, technique="", timing=(), kind="", **facts):
    """`timing` is TR, TE, TI and the flip angle."""
    times = dict(zip(("repetition_time", "echo_time", "inversion_time", "flip_angle"), timing, strict=False))
    words = {"technique": frozenset(technique.split()), "image_type": frozenset(kind.split(",")) - {""}}
    return Series((name,), **words, **times, **facts)


def in_order(*study):
    return [series(name, time=f"10{index:02d}", agent=agent) for index, (name, agent) in enumerate(study)]


def sequences_of(study):
    return [identity.sequence for identity in identify(study)]


@pytest.mark.parametrize(
    ("one", "sequence"),
    [
        (series("routine", "SE", (550, 9)), "T1"),
        (series("routine", "GR IR", (2300, 2.9, 900, 9)), "T1"),
        (series("routine", "SE", (4500, 98)), "T2"),
        (series("routine", "SE IR", (9000, 120, 2500)), "FLAIR"),
        (series("routine", "GR", (800, 20, None, 20)), "T2star"),
        (series("routine", "SE", (3000, 14)), None),
        (series("routine", "SE", (1300, 55)), None),
        (series("routine", "EP GR", (2000, 30, None, 20)), None),
        (series("routine", "SE IR", (9000, 120)), None),
        (series("Ax T2", "SE IR", (9000, 120, 2500)), "FLAIR"),
        (series("Ax T2", "GR", (800, 20, None, 20)), "T2star"),
        (series("Ax FLAIR", "SE IR", (2200, 22, 860)), "T1"),
        (series("t2_tirm_cor", "SE IR", (5000, 40, 180)), None),
        (series("t1_tse", "SE", (4500, 98)), None),
        (series("T2W_TSE", "SE", (4500, 98), b_value=0), "T2"),
        (series("T2W_FFE", kind="ORIGINAL,PRIMARY,PHASE MAP,P,FFE"), None),
        (series("t1_fl2d", kind="ORIGINAL,PRIMARY,LOCALIZER"), None),
        (series("Ax T1", kind="DERIVED,SECONDARY,SCREEN SAVE"), None),
        (series("resolve", kind="DERIVED,PRIMARY,DIFFUSION,ADC", b_value=1000), "ADC"),
        (series("resolve", kind="DERIVED,PRIMARY,DIFFUSION,TRACEW", b_value=0), "DWI_b0"),
        (series("ep2d_diff_b0_1000", kind="DERIVED,PRIMARY,DIFFUSION,FA"), None),
        (series("Lesion FLAIR", kind="DICOM"), "FLAIR"),
        (series("T2 epi", "EP SE", (4000, 90), b_value=1000), "DWI"),
    ],
)
def test_a_series_is_told_by_its_name_and_its_acquisition(one, sequence):
    assert sequences_of([one]) == [sequence]


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        ([("t1", False), ("t1", True)], ["T1", "T1ce"]),
        ([("t1", False), ("flair", True), ("t1", False)], ["T1", "FLAIR", "T1ce"]),
        ([("t1_tra", False), ("t1_tra_km", False), ("t1_cor", False)], ["T1", "T1ce", "T1ce"]),
        ([("t1 pre", True), ("t1", True), ("t2", False)], ["T1", "T1ce", "T2"]),
        ([("t1", True), ("t1 +C", True)], ["T1", "T1ce"]),
        ([("t1", True), ("t2", True)], ["T1", "T2"]),
        ([("AX T2 POST FOSSA", False), ("AX T1", False)], ["T2", "T1"]),
        ([("T2 post whatever", False), ("AX T1", False)], ["T2", "T1"]),
        ([("AX FLAIR POST", False), ("AX T1", False)], ["FLAIR", "T1ce"]),
        ([("T1 cervical +C", False), ("AX T1", False)], [None, "T1ce"]),
        ([("phase contrast", False), ("t1", False)], [None, "T1"]),
        ([("t1_se", False), ("mprage", False), ("t1_se", True)], ["T1", "T1", "T1ce"]),
        ([("t1_se", False), ("t1_se", True), ("mprage", False)], ["T1", "T1ce", "MPRAGE"]),
    ],
)
def test_t1_before_and_after_contrast_are_told_apart(study, expected):
    assert sequences_of(in_order(*study)) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (tuple(SEQUENCE_KINDS), tuple(SEQUENCE_KINDS)),
        (("mprage", "mprage_gd"), ("T1", "T1ce")),
        (("t1_tse_km", "t1_mprage_km"), ("T1ce", "MPRAGE")),
        (("t1_tse_km", "t1_mprage"), ("T1ce", "T1")),
    ],
)
def test_by_names_alone_an_mprage_is_its_own_sequence_only_after_contrast_beside_a_t1ce(names, expected):
    assert sequences_of(list(map(series, names))) == list(expected)


def test_rivals_are_ranked_by_the_rule_in_any_order():
    thick = {"slice_spacing": 5, "depth": 140}
    best_first = [
        series("t2_space", slice_spacing=1, depth=170, plane="sagittal", time="1"),
        series("t2_tse", **thick, plane="axial", time="3"),
        series("t2_tse", **thick, plane="axial", time="2"),
        series("t2_tse", **thick, plane="coronal", time="4"),
        series("t2_space", kind="DERIVED,MPR", slice_spacing=1, depth=170, plane="axial", time="5"),
        series("t2_slab", slice_spacing=1, depth=40, plane="axial", time="6"),
    ]
    for first in range(len(best_first)):
        rivals = random.Random(first).sample(best_first[first:], len(best_first) - first)
        verdicts = choose(rivals)
        assert [verdict.series for verdict in verdicts if verdict.used] == [best_first[first]]
        assert [verdict.series for verdict in sorted(verdicts, key=lambda one: one.rank)] == best_first[first:]
        assert all(verdict.remark for verdict in verdicts if not verdict.used)


def test_a_t1_that_is_repeated_later_without_a_word_on_contrast_is_not_trusted():
    at_once, later = (in_order(*((name, False) for name in names)) for names in (["t1", "t1"], ["t1", "t2", "t1"]))
    assert [verdict.used for verdict in choose(at_once)] == [False, True]
    assert [verdict.used for verdict in choose(later)] == [True, True, False]
    untimed = [series(name, number=number) for number, name in enumerate(["t1", "t2", "t1"])]
    assert [verdict.used for verdict in choose(untimed)] == [True, True, False]


def test_a_star_is_a_wildcard_unless_a_series_has_that_name():
    study = list(map(series, ("T2*", "T2 tse", "odd one")))

    def corrected(*assign):
        return [verdict.sequence for verdict in choose(study, Corrections(assign, study))]

    assert corrected("t2*=none") == [None, "T2", None]
    assert corrected("t*=none", "odd*=t1c") == [None, None, "T1ce"]
    for faulty, message in (("odd one", "NAME=SEQUENCE"), ("odd one=../x", "cannot name"), ("even=T1", "No series")):
        with pytest.raises(InputError, match=message):
            corrected(faulty)
