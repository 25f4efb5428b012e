"""Tells which sequence each series of a study is, from its names and how it was acquired."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import sequences
from .sequences import LOW_B_VALUE, MASK, is_diffusion

# Values of DICOM's Image Type, as Siemens, Philips and GE fill it, and our own for other facts.
_PASSED_OVER_TYPES = {
    "no MR image": {"NOT MR"},
    "a colour image": {"COLOUR"},
    "a localiser": {"LOCALIZER"},
    "a screenshot": {"SCREEN SAVE", "SCREENSHOT", "CSA REPORT"},
    "a phase image": {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"},
    "a projection": {"MIP", "MNIP", "MINIP", "MIN IP", "CSA MIP", "PROJECTION IMAGE", "PJN", "VOLREN"},
    "a computed map": {"FA", "EADC", "EXP", "SUB", "SUBTRACTION", "T1 MAP", "T2 MAP", "T2_STAR MAP", "TENSOR"},
    "another kind of image": {"FAT", "F", "OUT_PHASE", "OP", "PERFUSION", "ASL", "FMRI"},
}
_REFORMAT_TYPES = {"MPR", "CSA MPR", "REFORMATTED", "CALC_BVALUE"}
UNKNOWN = "its sequence cannot be told"

_T1_REPETITION_MS, _T1_INVERSION_MS, _T1_ECHO_MS = (250, 900), (400, 1300), 30  # the longest echo
_T2_REPETITION_MS, _T2_ECHO_MS, _FLAIR_INVERSION_MS, _STIR_REPETITION_MS = 1800, 70, 1500, 2000  # the shortest
_STIR_INVERSION_MS, _PD_ECHO_MS = (100, 300), 45
_T2_STAR_ECHO_MS, _T2_STAR_FLIP = (12, 60), (0, 40)


@dataclass(frozen=True)
class Series:
    """One 3D image, with what is known of it short of its voxels. Times are in milliseconds."""

    names: tuple[str, ...]  # the most telling first: description, protocol, file
    source: Path = Path()
    part: str = ""  # what tells it from others of its series, such as "b=1000"
    number: int | None = None
    time: str = ""  # sorts in the order of acquisition
    image_type: frozenset[str] = frozenset()
    technique: frozenset[str] = frozenset()  # DICOM's Scanning Sequence: SE, IR, GR, EP
    is_3d: bool = False
    repetition_time: float | None = None
    echo_time: float | None = None
    is_one_echo: bool = False  # of several
    inversion_time: float | None = None
    flip_angle: float | None = None
    b_value: float | None = None
    agent: bool = False  # the header records a contrast agent
    body_part: str = ""
    plane: str = ""  # axial, coronal or sagittal
    slice_spacing: float | None = None  # mm, like the depth
    depth: float | None = None  # across the slices
    repeats: int = 1  # volumes that nothing tells apart
    flaw: str = ""  # why it cannot be read
    owner: str | None = None  # of a file: the part of its name that may tell patients apart

    @property
    def label(self) -> str:
        """What a correction calls it. It is the same for every study of one protocol."""
        return f"{self.names[0]} ({self.part})" if self.part else self.names[0]

    @property
    def title(self) -> str:
        if self.owner is not None:
            return self.source.name
        return self.label if self.number is None else f"{self.number}: {self.label}"

    @property
    def anonymous_title(self) -> str:
        number = f"Series {self.number}" if "DICOM" in self.image_type else "An image file"
        return f"{number} ({self.part})" if self.part else number

    @property
    def why_unusable(self) -> str:
        """Only the directions of one b-value make one image out of several volumes."""
        if self.repeats > 1 and not self.flaw and (self.b_value is None or not is_diffusion(_identify(self).sequence)):
            return f"it holds {self.repeats} volumes that its headers do not tell apart"
        return self.flaw

    @property
    def order(self) -> tuple[str, int]:
        return self.time, self.number or 0

    @property
    def is_reformat(self) -> bool:
        by_name = "ORIGINAL" not in self.image_type and sequences.is_reformat(self.names[0])
        return by_name or bool(self.image_type & _REFORMAT_TYPES)

    @property
    def passed_over_as(self) -> str | None:
        by_type = (kind for kind, words in _PASSED_OVER_TYPES.items() if self.image_type & words)
        return next(by_type, None) or sequences.passed_over_as(self.names[0])


@dataclass(frozen=True)
class Identity:
    sequence: str | None
    reason: str = ""  # why there is none
    in_doubt: bool = False  # it may well be a sequence that is needed
    contrast_unstated: bool = False  # of a T1: only its voxels can tell


def has_agent(name: str) -> bool:
    """For what was typed as the contrast agent."""
    return name.strip().upper() not in ("", "NO", "NONE", "N", "0", "-", "NATIV", "NATIVE")


def plane_of(normal: Sequence[float]) -> str:
    """From the slices' normal in LPS or RAS."""
    return max(zip(map(abs, normal), ("sagittal", "coronal", "axial"), strict=False), default=(0, ""))[1]


def identify(study: Sequence[Series]) -> list[Identity]:
    """One for each series. Only the whole study tells whether a T1 is after contrast, and what an MPRAGE is."""
    found = [_identify(series) for series in study]
    weighted = [index for index, identity in enumerate(found) if identity.sequence == "T1"]
    after = {index: _after_contrast(study[index], study) for index in weighted}
    for index in weighted:
        series = study[index]
        named_by_user = len(weighted) == 1 and series.names[0].upper() == "T1" and not series.image_type
        unstated = after[index] is None and not named_by_user
        found[index] = Identity("T1ce" if after[index] else "T1", contrast_unstated=unstated)
    volumetric = [index for index in weighted if _is_mprage(study[index])]
    others = {found[index].sequence for index in weighted if index not in volumetric and not study[index].is_reformat}
    for index in volumetric if "T1ce" in others else []:
        by_name_alone = after[index] is None and not study[index].image_type
        if after[index] or (by_name_alone and "T1" in others):
            found[index] = Identity("MPRAGE")
    return found


def _is_mprage(series: Series) -> bool:
    return sequences.is_gradient_echo_3d(series.names[0]) or (series.is_3d and "GR" in series.technique)


def _stated_contrast(series: Series) -> bool | None:
    return next((said for said in map(sequences.contrast_in, series.names) if said is not None), None)


def _after_contrast(series: Series, study: Sequence[Series]) -> bool | None:
    """By its name, by its header, or by coming after a series with contrast: the agent stays for hours."""
    if (stated := _stated_contrast(series)) is not None:
        return stated
    telling = len(study) == 1 or not all(other.agent for other in study)  # or it was entered for the whole study
    if series.agent and telling:
        return True
    scans = [other for other in study if other.time and other.passed_over_as in (None, sequences.NOT_OF_THE_HEAD)]
    given = [other.time for other in scans if _proves_an_injection(other, telling)]
    return series.time > min(given) if series.time and given else None


def _proves_an_injection(series: Series, trust_header: bool) -> bool:
    if (stated := _stated_contrast(series)) is False:
        return False
    by_name = stated and (_identify(series).sequence == "T1" or any(map(sequences.names_an_agent, series.names)))
    return by_name or (series.agent and trust_header)


def _identify(series: Series) -> Identity:
    if kind := series.passed_over_as:
        return Identity(None, f"it is {kind}")
    is_file = "DICOM" not in series.image_type
    named = next(filter(None, (sequences.recognise(name, may_be_mask=is_file) for name in series.names)), None)
    if named == MASK:
        return Identity(MASK)
    if named == "ADC" or "ADC" in series.image_type:
        return Identity("ADC")
    if is_diffusion(named) or "DIFFUSION" in series.image_type or (series.b_value or 0) > LOW_B_VALUE:
        if series.b_value is not None:
            return Identity("DWI" if series.b_value > LOW_B_VALUE else "DWI_b0")
        named = named if is_diffusion(named) else "DWI" if "TRACEW" in series.image_type else None
        return Identity(named) if named else Identity(None, "its b-value is not recorded", True)
    named = "T1" if named in ("T1", "T1ce") else "T1" if "UNI" in series.image_type else named
    measured = _by_timing(series)
    if measured in ("PD", "STIR") and named != "T1" and (not named or measured == "STIR" or series.is_one_echo):
        return Identity(None, f"its timing is that of {measured}")
    if not named or (named, measured) in (("T2", "FLAIR"), ("T2", "T2star")):
        return Identity(measured, "" if measured else UNKNOWN)
    if named == "FLAIR" and measured == "T1" and series.inversion_time:
        return Identity("T1")
    if {named, measured} in ({"T1", "T2"}, {"T1", "FLAIR"}):
        return Identity(None, f"its name says {named} and its timing {measured}", True)
    return Identity(named)


def _by_timing(series: Series) -> str | None:
    """Only the plain cases, with gaps between them."""
    repetition, echo, inversion = series.repetition_time, series.echo_time, series.inversion_time
    if not repetition or not echo or "EP" in series.technique:
        return None
    if inversion:
        if inversion >= _FLAIR_INVERSION_MS and echo >= _T2_ECHO_MS:
            return "FLAIR"
        if _within(inversion, _STIR_INVERSION_MS) and repetition >= _STIR_REPETITION_MS:
            return "STIR"
        return "T1" if _within(inversion, _T1_INVERSION_MS) and echo <= _T1_ECHO_MS else None
    if "GR" in series.technique:
        return "T2star" if _within(echo, _T2_STAR_ECHO_MS) and _within(series.flip_angle, _T2_STAR_FLIP) else None
    if "SE" not in series.technique or "IR" in series.technique:
        return None
    if repetition >= _T2_REPETITION_MS:
        return "T2" if echo >= _T2_ECHO_MS else "PD" if echo <= _PD_ECHO_MS else None
    return "T1" if _within(repetition, _T1_REPETITION_MS) and echo <= _T1_ECHO_MS else None


def _within(value: float | None, limits: tuple[float, float]) -> bool:
    return bool(value and limits[0] <= value <= limits[1])
