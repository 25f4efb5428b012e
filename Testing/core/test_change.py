import pytest

from SimpleBADLib.core.change import change_summary, change_totals, interval_of
from SimpleBADLib.core.study_record import Finding
from SimpleBADLib.core.totals import totals_of


def finding(change, then, now):
    return Finding(1, "left", "pons", 9.0, [0, 0, 0], [0, 0, 0], now, 5.0, {}, change=change, prior_volume_ml=then)


FINDINGS = [finding("new", 0, 0.5), finding("stable", 1.0, 1.1), finding("resolved", 0.25, 0)]


def test_a_resolved_finding_counts_then_and_not_now():
    assert (totals_of(FINDINGS).count, totals_of(FINDINGS).volume_ml) == (2, 1.6)
    assert change_summary(FINDINGS, 426) == (
        "Since the prior exam, 14 months earlier: 1 new, 1 stable, 1 resolved. Total volume 1.25 ml then, 1.60 ml now."
    )


def test_what_was_not_compared_is_no_growth():
    totals = change_totals([*FINDINGS, finding("not compared", None, 8.0)])
    assert (totals.prior_volume_ml, totals.volume_ml, totals.counts["not compared"]) == (1.25, 1.6, 1)


@pytest.mark.parametrize(("days", "words"), [(1, "1 day"), (90, "90 days"), (183, "6 months"), (1100, "3.0 years")])
def test_intervals(days, words):
    assert interval_of(days) == words
