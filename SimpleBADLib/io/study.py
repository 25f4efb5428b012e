"""A study as the user described it: images and facts, with no voxel read."""

import datetime
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import InputError
from ..core.notices import Notice
from ..core.sequences import in_standard_order
from ..core.series_choice import Verdict, is_on_the_choice_of
from .exam_facts import readings_of
from .sources import Source, as_source

HEALTHY = "healthy"
PATHOLOGICAL = "pathological"
MAX_STUDIES = 10_000

# As BIDS names a session, and as BraTS-style folders end in a case and a time point.
_SESSION_OF_A_SUBJECT = re.compile(r"(sub-[^\W_]+)_ses-[^\W_]+|([A-Za-z]+-[A-Za-z]+-\d{5})-\d{3}")
_DATE_COLUMN = re.compile(r"((study|exam|scan|acquisition)[\W_]*)?(date|datum)")
_UNFIT = r'\x00-\x1f<>:"/\\|?*'
_ID_BYTES = 200
_OLDEST_YEARS = 150


@dataclass(frozen=True)
class Study:
    """One patient's scans of one day, as `inspect` finds them. A list of them is a cohort.

    Parameters
    ----------
    id : str
        It names the study's folder.
    images : mapping
        By sequence: a path, a SimpleITK image or a nibabel image.
    mask, label, covariates, start, subject
        As the columns of a cohort table.

    Examples
    --------
    >>> study = sb.Study("case-1", {"FLAIR": "flair.nii.gz"}, covariates={"age": "54"})
    """

    id: str
    images: Mapping[str, Source]  # by sequence
    mask: Source | None = None
    label: str | None = None
    covariates: dict[str, str] = field(default_factory=dict)
    start: Path | None = None  # a transform from template points to the reference's, to start the registration
    problem: str = ""  # why it cannot be used; one such study does not stop a cohort
    rival_masks: list[Source] = field(default_factory=list)  # in its folder, where none can be told to be the one
    ambiguous: dict[str, list[Source]] = field(default_factory=dict)  # rivals by sequence, if `problem` is only that
    subject: str = ""  # shared by the studies of one person; by default what the id says, or the id
    notes: list[Notice] = field(default_factory=list, compare=False)  # on how its series were chosen
    rivals: Mapping[str, list[Source]] = field(default_factory=dict, compare=False)  # outranked series, best first
    contrast_unstated: list[Source] = field(default_factory=list)  # its T1 and that one's rivals, if nothing says
    prior: "Study | None" = None  # an earlier exam of the same patient

    def __post_init__(self) -> None:
        images = {name: as_source(image, f"{name} of {self.id}") for name, image in self.images.items()}
        object.__setattr__(self, "images", images)
        object.__setattr__(self, "mask", None if self.mask is None else as_source(self.mask, f"mask of {self.id}"))
        if "T1ce" in images or self.contrast_unstated[:1] != [images.get("T1")]:
            object.__setattr__(self, "contrast_unstated", [])
        if not self.subject:
            session = _SESSION_OF_A_SUBJECT.fullmatch(self.id)
            object.__setattr__(self, "subject", (session[1] or session[2]) if session else self.id)

    @property
    def age(self) -> float | None:
        try:
            age = float(self.covariates["age"].replace(",", "."))
        except (KeyError, ValueError):
            return None
        return age if 0 <= age < _OLDEST_YEARS else None

    @property
    def date(self) -> datetime.date | None:
        """As its table states it. A scan has the date of its header."""
        cell = next((cell for name, cell in self.covariates.items() if _DATE_COLUMN.fullmatch(name)), None)
        if cell and len(readings_of(cell)) != 1:
            raise InputError(f"The date of {self.id}, {cell!r}, is not clear. Write it as year-month-day, 2024-03-01.")
        return readings_of(cell).pop() if cell else None

    def with_chosen(self, chosen: Mapping[str, Source | None]) -> "Study":
        """With other images for some sequences, or none, and without what was noted of the earlier choice."""
        images = {name: source for name, source in {**self.images, **chosen}.items() if source}
        changed = [name for name in chosen if chosen[name] != self.images.get(name)]
        rivals = {name: [one for one in rest if one not in images.values()] for name, rest in self.rivals.items()}
        return replace(
            self,
            images={name: images[name] for name in in_standard_order(images)},
            notes=[note for note in self.notes if not any(is_on_the_choice_of(note, name) for name in changed)],
            rivals={name: rest for name, rest in rivals.items() if rest and name in images},
        )

    def require_usable(self, wanted: Collection[str] | None = None) -> None:
        if self.problem and not (wanted and self.ambiguous and set(wanted).isdisjoint(self.ambiguous)):
            raise InputError(self.problem)

    def lesion_mask(self) -> Source | None:
        """For the work that needs the mask. Detection does not, so rivals do not stop it."""
        if self.rival_masks:
            names = " and ".join(map(str, self.rival_masks))
            raise InputError(f"{names} could each be the lesion mask. Name one in a cohort table.")
        return self.mask


@dataclass(frozen=True)
class Selection:
    """What an INPUT argument stands for."""

    studies: list[Study]
    is_cohort: bool
    source: str  # for messages
    notes: list[str] = field(default_factory=list)  # on how it was read
    verdicts: dict[str, list[Verdict]] = field(default_factory=dict)  # by study id, where series were recognised

    def only_study(self) -> Study:
        if len(self.studies) != 1:
            raise InputError(f"{self.source} is a cohort. Name one study.")
        return self.studies[0]


def require_within_limit(studies: int, source: object) -> None:
    if studies > MAX_STUDIES:
        raise InputError(f"{source} has more than {MAX_STUDIES:,} studies, which is the limit. Split it.")


def is_valid_id(study_id: str) -> bool:
    """Ids become folder names, on any system."""
    if re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?|\..*", study_id):
        return False
    fits = len(study_id.encode(errors="replace")) <= _ID_BYTES
    return fits and re.fullmatch(rf"[^{_UNFIT}]*[^{_UNFIT}. ]", study_id) is not None


def as_id(name: str) -> str:
    """The nearest valid id to a folder's name."""
    if is_valid_id(name) and name == name.strip() and name.isprintable():
        return name
    name = re.sub(rf"[{_UNFIT}.\s]", "_", name.encode(errors="replace")[:_ID_BYTES].decode(errors="ignore"))
    return name if is_valid_id(name) else f"study{name}"


def folder_key(study_id: str) -> str:
    """Ids with the same key are one folder on Windows or macOS."""
    return unicodedata.normalize("NFC", study_id).casefold()
