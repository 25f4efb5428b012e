"""A study read together with its prior exam, if it has one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ...alignment.aligned_study import LoadedStudy, load_study
from ...core.documents import digest
from ...core.errors import InputError
from ...io.study import Study
from .refusals import days_between, no_common_sequence

_T1_KINDS = ("T1", "T1ce")


@dataclass(frozen=True, eq=False)
class Exams:
    current: LoadedStudy
    prior: LoadedStudy | None

    @property
    def study(self) -> Study:
        return self.current.study

    @property
    def content(self) -> str:
        if self.prior is None:
            return self.current.content
        return digest(self.current.content, self.prior.content, days_between(self.prior, self.current))


@contextmanager
def about_the_prior() -> Iterator[None]:
    """So that the user knows which exam to put right."""
    try:
        yield
    except InputError as error:
        error.args = (f"In the prior exam: {error}", *error.args[1:])
        raise


def load_exams(study: Study, wanted: Sequence[str] | None) -> Exams:
    """Of the prior exam, it reads only what the current one has."""
    current = load_study(study, wanted)
    if (prior := study.prior) is None:
        return Exams(current, None)
    names = list(current.scans)
    if current.unstated:  # its T1 may turn out to be after contrast
        names = [name for name in wanted or dict.fromkeys([*names, *_T1_KINDS]) if name in (*names, *_T1_KINDS)]
    with about_the_prior():
        prior.require_usable(names)
    if set(names).isdisjoint([*prior.images, *(_T1_KINDS if prior.contrast_unstated else ())]):
        raise no_common_sequence(list(prior.images), list(current.scans))
    with about_the_prior():
        return Exams(current, load_study(prior, names))
