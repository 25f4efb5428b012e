"""Whether a test study is of someone whom a model was trained on."""

import re
from collections import Counter
from functools import cached_property

from ..alignment.aligned_study import LoadedStudy
from ..core.errors import InputError
from ..core.model_card import Identity, TrainingLog, private_folder
from ..core.notices import WARNING, Notice
from ..core.options import MIN_TRAINING_STUDIES
from ..io.study import Study
from .model import Model


def identity_of(loaded: LoadedStudy) -> Identity:
    study, scans = loaded.study, loaded.scans.values()
    named_after = re.compile(rf"{re.escape(study.subject)}(?![^\W_])")
    paths = [
        part for scan in scans if not scan.in_memory for part in (scan.path.resolve(), *scan.path.resolve().parents)
    ]
    return Identity(
        [scan.fingerprint for scan in scans],
        sorted({scan.patient for scan in scans if scan.patient}),
        study.subject,
        study.subject != Study(study.id, {}).subject,
        sorted({str(path.parent) for path in paths if named_after.match(path.name)}),
    )


class TrainedOn:
    def __init__(self, model: Model) -> None:
        log = TrainingLog.of(private_folder(model.folder), model.card.id)
        self._identities, self._older = log.identities if log else [], model.card.cohort.fingerprints
        self._subjects = {Study(study_id, {}).subject for study_id in log.used} if log else set()
        self.is_known = bool(self._identities or self._older)

    @cached_property
    def _patients(self) -> set[str]:
        """Without a name that an anonymiser gave to many."""
        pairs = {(patient, identity.subject) for identity in self._identities for patient in identity.patients}
        subjects = Counter(patient for patient, _ in pairs)
        return {patient for patient, count in subjects.items() if count < MIN_TRAINING_STUDIES}

    def check(self, loaded: LoadedStudy) -> list[Notice]:
        """Raises InputError where it is certain. Many cohorts have a sub-01, so an id alone only warns."""
        trained = {*self._older, *(image for identity in self._identities for image in identity.fingerprints)}
        for scan in loaded.scans.values():
            if scan.fingerprint in trained:
                raise InputError(f"{scan.path} was in the model's training cohort, so it is refused as a test.")
        tested = identity_of(loaded)
        if self._patients & set(tested.patients) or any(_one_subject(tested, other) for other in self._identities):
            raise InputError(
                f"{loaded.study.id} is of a subject in the model's training cohort, so it is refused as a test."
            )
        if tested.subject in self._subjects:
            text = "A training study has its id. If they are of one person, leave it out: it flatters the model."
            return [Notice("same_id_in_training", WARNING, text)]
        return []


def _one_subject(tested: Identity, trained: Identity) -> bool:
    if tested.subject != trained.subject or (tested.patients and trained.patients):  # then the headers decide
        return False
    return tested.is_stated or trained.is_stated or bool(set(tested.places) & set(trained.places))
