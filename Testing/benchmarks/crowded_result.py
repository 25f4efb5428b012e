"""Gives a stored result as many findings as a patient with advanced multiple sclerosis has."""

from dataclasses import replace

import numpy as np

from SimpleBADLib.core.study_record import CANDIDATES_FILE, FINDINGS_FILE, StudyRecord
from SimpleBADLib.findings.outlines import Outline, label_image
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine, apply
from SimpleBADLib.io.images import read_image, write_image

FINDINGS = 50
_RADIUS_MM, _CLEARANCE_MM = 4, 20


def crowd(folder):
    """Puts balls in place of its findings, with as many candidates. Returns the former, which are now missed."""
    record, (_, grid) = StudyRecord.load(folder), read_image(folder / FINDINGS_FILE)
    missed, to_patient = record.findings, np.array(record.transforms[record.reference]) @ RAS_TO_LPS
    places = np.random.default_rng(0).permutation(np.indices((7, 9, 5)).reshape(3, -1).T) * 12 - (36, 64, 4)
    places = [place for place in places if all(np.linalg.norm(place - one.peak_mni) > _CLEARANCE_MM for one in missed)]
    ball = np.linalg.norm(np.indices([2 * _RADIUS_MM + 1] * 3) - _RADIUS_MM, axis=0) <= _RADIUS_MM
    strengths = record.finding_threshold * np.concatenate(
        [np.linspace(2, 1, FINDINGS), np.linspace(0.99, 0.7, FINDINGS)]
    )
    sequences, findings, outlines = list(record.sequences), [], {}
    for number, (place, strength) in enumerate(zip(places, strengths.tolist(), strict=False), 1):
        centre, shown_on = apply(to_patient, place), sequences[number // 2 % len(sequences)]
        outlines[number] = Outline(ball, Grid(ball.shape, affine(np.eye(3), centre - _RADIUS_MM)))
        findings.append(
            replace(missed[0], number=number, strength=strength, peak_mni=place.tolist(), shown_on=shown_on)
        )
    record.findings, record.candidates = findings[:FINDINGS], findings[FINDINGS:]
    for file, listed in ((FINDINGS_FILE, record.findings), (CANDIDATES_FILE, record.candidates)):
        write_image(folder / file, label_image({one.number: outlines[one.number] for one in listed}, grid), grid)
    record.save(folder)
    return missed
