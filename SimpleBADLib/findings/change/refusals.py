"""Pairs of exams whose comparison would mislead: two people, or the wrong order."""

import datetime
from collections.abc import Iterator

from ...alignment.aligned_study import AlignedStudy, LoadedStudy
from ...alignment.identity import Identity
from ...core.errors import InputError
from ...core.notices import WARNING, Notice
from ...core.sequences import kind_of
from .registration import Registration

_OVERRULE = "If both are this patient's, add --same-patient."


def named(exam: LoadedStudy) -> str:
    return ", ".join(str(scan.path) for scan in exam.scans.values())


def _date_of(exam: LoadedStudy) -> datetime.date | None:
    return exam.study.date or min((scan.date for scan in exam.scans.values() if scan.date), default=None)


def days_between(then: LoadedStudy, now: LoadedStudy) -> int | None:
    earlier, later = _date_of(then), _date_of(now)
    return (later - earlier).days if earlier and later else None


def header_notices(then: LoadedStudy, now: LoadedStudy, same_patient: bool, any_order: bool) -> Iterator[Notice]:
    """Raises InputError for what is not overruled."""
    patients = [{scan.patient for scan in exam.scans.values() if scan.patient} for exam in (then, now)]
    if all(patients) and patients[0].isdisjoint(patients[1]):
        if not same_patient:
            raise InputError(
                f"By their headers, the prior exam ({named(then)}) and the current one ({named(now)}) are of two "
                f"people: the patient's ID or date of birth differs. {_OVERRULE}"
            )
        yield Notice("prior_identity_in_doubt", WARNING, "The headers of the two exams name different patients.")
    if (days_between(then, now) or 0) < 0:
        if not any_order:
            raise InputError(
                f"The prior exam ({named(then)}) is dated {_date_of(then)}, later than the current one, of "
                f"{_date_of(now)}. Swap the two or, if a date is wrong, add --any-order."
            )
        text = "The prior exam is dated later than this one. If that is right, every change is reversed."
        yield Notice("prior_is_later", WARNING, text)
    if same := [name for name in then.scans if name in now.scans and _same_voxels(then, now, name)]:
        yield Notice("prior_is_the_same", WARNING, f"The two exams have the very same {', '.join(same)}.")


def _same_voxels(then: LoadedStudy, now: LoadedStudy, sequence: str) -> bool:
    return then.scans[sequence].fingerprint == now.scans[sequence].fingerprint


def shared_sequences(then: AlignedStudy, now: AlignedStudy) -> list[str]:
    """Those that show change best come first. An MPRAGE is shared only if both are before contrast, or both after."""
    unlike = {"MPRAGE"} & (set(then.after_contrast) ^ set(now.after_contrast))
    if not (shared := (then.scans.keys() & now.scans.keys()) - unlike):
        raise no_common_sequence(then.sequences, now.sequences)
    return sorted(shared, key=lambda name: (kind_of(name).display_rank, name))


def no_common_sequence(then: list[str], now: list[str]) -> InputError:
    return InputError(
        f"The prior exam ({', '.join(then)}) and the current one ({', '.join(now)}) have no usable sequence in common, "
        "so they cannot be compared. If one is misnamed, correct it with --assign."
    )


def registration_notices(
    registration: Registration, then: LoadedStudy, now: LoadedStudy, same_patient: bool
) -> Iterator[Notice]:
    """Raises InputError for what is not overruled."""
    if not registration.passed and not same_patient:
        cause = f"they cannot be aligned, as {registration.problem}" if registration.problem else "their sulci differ"
        raise InputError(
            f"The prior exam ({named(then)}) and the current one ({named(now)}) seem to show two people: {cause}. "
            f"Check that neither is mirrored. {_OVERRULE}"
        )
    if registration.problem or registration.identity is not Identity.SAME:
        text = "The prior exam matches this one poorly, so the changes may be false. Are both this patient's?"
        yield Notice("prior_identity_in_doubt", WARNING, text)
