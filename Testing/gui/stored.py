"""A stored result with two findings and a candidate, which has missed the head's small lesion on the left."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.io.grids import RAS_TO_LPS, apply
from Testing.findings.known_result import LESIONS, a_head, write_result

FOUND = (LESIONS[0], ((-29.5, -41.5, 30.5), 4), ((24.5, 30.5, 10.5), 3))
MISSED = LESIONS[1][0]


def in_world(template_point):
    return apply(RAS_TO_LPS @ a_head().transforms["T2"] @ RAS_TO_LPS, np.array(template_point))


def write_stored(folder, images, lesions=FOUND, **options):
    """The last of `lesions` is the candidate."""
    record = StudyRecord.load(write_result(folder, images, lesions=lesions, **options))
    facts = zip(record.findings, ("periventricular", "deep", "deep"), ("FLAIR", "T2", "FLAIR"), strict=False)
    *record.findings, weak = (
        replace(finding, location=location, shown_on=sequence, pattern=f"restricted diffusion, bright on {sequence}")
        for finding, location, sequence in facts
    )
    record.candidates = [replace(weak, strength=2.5)]
    record.save(folder)
    labels = sitk.ReadImage(folder / "findings.nii.gz")
    sitk.WriteImage(sitk.Mask(labels, labels != weak.number), folder / "findings.nii.gz")
    sitk.WriteImage(sitk.Mask(labels, labels == weak.number), folder / "candidates.nii.gz")
    return folder
