import re
from dataclasses import replace

import pytest

from SimpleBADLib.core.finding_text import phrase_of, place_of, volume_text
from SimpleBADLib.core.notices import SHIFT, WARNING, Notice
from SimpleBADLib.core.review import Review
from SimpleBADLib.core.study_record import Finding, Quality, StudyRecord
from SimpleBADLib.core.summary import summary_of

PLAQUE = Finding(1, "right", "frontal white matter", 9, [0, 0, 0], [0, 0, 0], 0.25, 9, {"FLAIR": 7})
PLAQUE = replace(PLAQUE, pattern="bright on FLAIR", location="deep", axial_mm=8.2, enhancing_ml=0.0)
MASS = replace(PLAQUE, number=2, side="left", region="temporal lobe, insula", volume_ml=12.3, axial_mm=41)
MASS = replace(MASS, location="cortical", pattern="enhancing, bright on FLAIR", enhancing_ml=3.14)
INFARCT = replace(PLAQUE, number=3, pattern="restricted diffusion")


def a_record(findings, sequences=("T1ce", "FLAIR", "DWI", "ADC")):
    quality = {name: Quality(True, 0.5, 0.6, 1.0) for name in sequences}
    sources = dict.fromkeys(sequences, "Doe.nii")
    return StudyRecord("Doe", sources, "FLAIR", False, "torch", 1, "patient", {}, quality, "", findings=findings)


def test_it_tells_how_many_where_how_much_the_largest_and_what_enhances_or_restricts():
    assert summary_of(a_record([PLAQUE, MASS, INFARCT])) == [
        "Automated analysis of T1ce, FLAIR, DWI and ADC shows 3 findings with a total volume of 13 ml: "
        "2 deep and 1 cortical; 2 on the right and 1 on the left.",
        "The largest is no. 2: left temporal lobe and insula (cortical), 41 mm in the axial plane, 12 ml, "
        "enhancing, bright on FLAIR.",
        "Enhancement of 3.1 ml is seen in no. 2.",
        "Restricted diffusion is seen in no. 3: right frontal white matter (deep), 8 mm in the axial plane, 0.25 ml, "
        "restricted diffusion.",
        "The skull, orbits and scalp were not searched for findings.",
        "The findings have not been reviewed.",
    ]


def test_it_says_where_the_restricted_findings_lie_although_the_largest_lies_elsewhere():
    larger = replace(INFARCT, number=4, volume_ml=2, region="frontal lobe, parietal lobe")
    assert summary_of(a_record([MASS, INFARCT, larger]))[3].startswith(
        "Restricted diffusion is seen in 2 findings (all on the right), of which the largest is no. 4: "
        "right frontal and parietal lobes (deep)"
    )


def test_a_sentence_names_each_region_once():
    region = "frontal white matter, parietal white matter, frontal periventricular white matter"
    finding = replace(PLAQUE, region=region, location="periventricular")
    assert phrase_of(finding) == "right frontal and parietal white matter (periventricular)"


def test_a_rejected_finding_counts_nowhere():
    text = " ".join(summary_of(a_record([PLAQUE, MASS, INFARCT]), verdicts={1: "accepted, redrawn", 2: "rejected"}))
    assert "2 findings with a total volume of 0.5 ml" in text and "temporal" not in text
    assert text.endswith("The reader accepted 1 finding, rejected 1 (not counted above) and has not reviewed 1.")


def test_what_could_not_be_assessed_is_never_denied():
    of_version_one = replace(PLAQUE, pattern="", location="", axial_mm=None, enhancing_ml=None)
    for record in (a_record([of_version_one]), a_record([replace(PLAQUE, enhancing_ml=None)], ["FLAIR", "DWI"])):
        text = " ".join(summary_of(record))
        assert "Enhancement and restricted diffusion were not assessed." in text and "detected" not in text
    assert "right frontal white matter, 9 mm long, 0.25 ml." in summary_of(a_record([of_version_one]))[0]
    assert "No restricted diffusion was detected." in " ".join(summary_of(a_record([PLAQUE])))


@pytest.mark.parametrize(("findings", "verdicts"), [([], {}), ([PLAQUE], {1: "rejected"})])
def test_without_findings_it_calls_nothing_normal_and_says_what_was_not_examined(findings, verdicts):
    record = a_record(findings, ["FLAIR", "T1"])
    record.quality["T2"] = Quality(False, 0, 0, 0, "it shows no anatomy that matches")
    record.quality["T1"].coverage = 0.8
    text = " ".join(summary_of(record, verdicts=verdicts))
    assert "does not exclude disease" in text and "T2 could not be aligned" in text and "80% on T1" in text
    record.add_notices([Notice("not_examined", WARNING, "T1 misses the cerebellum.", "Doe"), Notice("", SHIFT, "Odd.")])
    text = " ".join(summary_of(record, verdicts=verdicts))
    assert "T1 misses the cerebellum." in text and "may mislead" in text
    assert not re.search(r"(?i)normal|unremarkable|healthy|Doe\b", text)


def test_a_side_in_the_readers_region_replaces_the_findings_own():
    (corrected,) = Review(regions={1: "Left  thalamus"}).listed(a_record([PLAQUE]))
    assert (corrected.side, corrected.region) == ("left", "thalamus")  # as the panel and findings.csv give them
    assert place_of(corrected) == "Left, thalamus"
    assert "; all on the left." in summary_of(a_record([corrected, MASS]))[0]


def test_volumes_have_no_exponent_and_never_round_to_nothing():
    texts = [volume_text(ml) for ml in (0.0004, 0.014, 0.25, 9.97, 123.4)]
    assert texts == ["0.0004 ml", "0.01 ml", "0.25 ml", "10 ml", "123 ml"]
