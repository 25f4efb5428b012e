"""Recognises sequences and masks from file names and series descriptions."""

import re
from collections.abc import Iterable

from .errors import InputError
from .sequence_kinds import SEQUENCE_KINDS, SequenceKind

MASK = "mask"
MAX_SEQUENCES = 16
IMAGE_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".gipl.gz", ".gipl")

LOW_B_VALUE = 50


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])")


_LESION_MASK = _words(r"(lesion|tumou?r)?(mask|msk|seg|segm|segmentation|label|labels|labelmap|roi)\d*|gt|truth")
_DISEASE = r"lesions?|tumou?r|o?edema|wmh|consensus"
_ANATOMY_MASK = _words(r"(brain|head|bet|icv|wm|gm|csf) ?(mask|seg)|^brain$|aseg|aparc|dseg|probseg")
_NOT_A_SEQUENCE = {
    "a localiser": _words(r"locali[sz]er|[a-z]*scout|survey|smartbrain|(3 ?)?pl(ane)? loc|^loc$|calibration"),
    "a phase image": _words(r"(?<!in )phase|pha|ph$|real$|imag$|imaginary"),
    "a projection": _words(r"mip|mnip|min ?ip"),
    "a screenshot": _words(r"screen ?(save|shot)|phoenixzipreport"),
    "a computed map": _words(
        r"fa(?! \d+ )|colfa|e ?adc|exp$|exponential|sub$|subtraction|defacemask"
        r"|(t[12]|t2 ?star|r2 ?star|b[01]|field) ?map"
    ),
    "another kind of image": _words(
        r"(stir|ciss(3d)?|fiesta|trufi|tof|mra|mrv|(?<!ven )bold|fmri|perf|perfusion|pwi|dsc|dce|p?c?asl|sbref"
        r"|inv ?[12])(?! \d+ )"  # before a number it is part of an id
    ),
    "not of the head": _words(r"[ctl]?spine|hws|bws|lws"),
}
_AGENT = r"ce|cm|km|gd|gad[a-z]*|dotarem|magnevist|prohance|multihance|omniscan|clariscan|contraste?|kontrast"
_CONTRAST = _words(rf"(post)?({_AGENT})|post|(3d)?t1w?(c|ce|gd|km|post)|t1w?( [a-z]+| [23]d)* c")
_NO_CONTRAST = _words(rf"(pre|no|non|without|wo|w o|ohne|vor|sans|sin|senza) ?({_AGENT})|ce (no|none|false)")
_PLAIN = _words(r"pre|nativ|native|t1w?(n|pre)")
_PREFIX = r"([se]|ax|sag|cor|tra)?(3d)?"  # Philips marks derived series with a letter, and people drop spaces
_GRADIENT_ECHO_3D = _words(r"(me)?mp ?rage|bravo|f?spgr")
_T1 = _words(rf"{_PREFIX}t1(wi?)?(n|c|ce|gd|km|post|pre|3d|se|tse|fse|tfe|ffe|flair)?")
_FLAIR = _words(rf"{_PREFIX}(t2w?)?flair(3d)?|dark ?fluid|da fl|tirm|t2f")
_T2_STAR = _words(
    r"t2 ?star(w)?|t2s|hemo|swip?|swan|ven bold|me2d|medic|t2w? (gre|ffe|fl2d|mpgr)|(gre|ffe|fl2d|mpgr) t2w?"
)
_T2 = _words(rf"{_PREFIX}t2(wi?)?(tse|fse)?")
_ADC = _words(r"d?adc|apparent diffusion")
_DIFFUSION = _words(r"(iso|[des]|ax)?dwi|dti|diff|diffusion|trace|tracew")
_B_VALUE = _words(r"s?b ?(?:0 b?(?=\d{3,4}(?![a-z0-9])))?(\d{1,4})")  # a trace named "b0_1000" has b = 1000
_BIDS_LABEL = re.compile(r"(?<![a-z0-9])(sub|ses|space)-[a-z0-9]+")
# A BIDS name ends in its weighting, whatever the free text of its labels says.
_BIDS_FREE_TEXT = re.compile(r"(?<![a-z0-9])(acq|task)-([a-z0-9]+)(?=.*_(t1w|t2w|flair|t2starw)$)")
_REFORMAT = _words(r"(?<!t1 )mpr( (ax|tra|cor|sag)[a-z]*|$)|reformat[a-z]*|rfmt|calc bval")
# Words about the time of surgery, or about the image that this one was registered to.
_ASIDE = _words(r"(pre|post) ?(op|operative|surgery|treatment|rt)|(to|in|reg) (t1(ce|c)?|t2|flair|dwi|adc)w?")


def is_image_file(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def without_suffix(name: str) -> str:
    return next((name[: -len(suffix)] for suffix in IMAGE_SUFFIXES if name.lower().endswith(suffix)), name)


def _spaced(name: str) -> str:
    text = _BIDS_LABEL.sub("", without_suffix(name).lower())
    text = _BIDS_FREE_TEXT.sub(lambda label: "" if label[3] != "t1w" or _T2.search(label[2]) else label[2], text)
    text = re.sub(r"\+ ?c(?![a-z])|(?<![a-z0-9])c\+", " ce ", text).replace("*", "star ")
    return " ".join(_ASIDE.sub("", " ".join(re.findall(r"[a-z0-9]+", text))).split())


def _squeezed(name: str) -> str:
    return _spaced(name).replace(" ", "")


def b_value_in(name: str) -> float | None:
    found = _B_VALUE.search(_spaced(name))
    return float(found[1]) if found else None


def shell_of(b_value: float) -> float:
    """Scanners report the b-values of one shell as 995, 1000 and 1005."""
    return float(round(b_value / LOW_B_VALUE) * LOW_B_VALUE)


def is_anatomy_mask(name: str) -> bool:
    return _ANATOMY_MASK.search(_spaced(name)) is not None


def passed_over_as(name: str) -> str | None:
    """What the name says the image is, if that is no sequence."""
    text = _spaced(name)
    if is_anatomy_mask(name):
        return "a mask of anatomy"
    return next((kind for kind, pattern in _NOT_A_SEQUENCE.items() if pattern.search(text)), None)


def is_reformat(name: str) -> bool:
    return _REFORMAT.search(_spaced(name)) is not None


def is_gradient_echo_3d(name: str) -> bool:
    return _GRADIENT_ECHO_3D.search(_spaced(name)) is not None


def contrast_in(name: str) -> bool | None:
    """Whether the name says after contrast or before it. None if it says neither."""
    text = _spaced(name)
    if _NO_CONTRAST.search(text):
        return False
    return True if _CONTRAST.search(text) else False if _PLAIN.search(text) else None


def recognise(name: str) -> str | None:
    """The sequence that one name stands for, `MASK` for a lesion mask, or None."""
    text = _spaced(name)
    if passed_over_as(name):
        return None
    weighted = any(pattern.search(text) for pattern in (_T1, _T2, _FLAIR, _T2_STAR, _GRADIENT_ECHO_3D))
    # "FLAIR_tumour" is a mask, and "tumour_7_FLAIR" a scan.
    named_after_disease = _words(
        rf"({_DISEASE})$" if weighted or _DIFFUSION.search(text) or _ADC.search(text) else _DISEASE
    )
    if _LESION_MASK.search(text) or named_after_disease.search(text):
        return MASK
    if _ADC.search(text):
        return "ADC"
    b_value = b_value_in(name)
    # Beside another weighting, "b12" is part of an id.
    if _DIFFUSION.search(text) or (b_value is not None and b_value % LOW_B_VALUE == 0 and not weighted):
        return "DWI_b0" if b_value is not None and b_value <= LOW_B_VALUE else "DWI"
    if _T1.search(text) or _GRADIENT_ECHO_3D.search(text):  # a "T1 FLAIR" is T1-weighted
        return "T1ce" if contrast_in(name) else "T1"
    for sequence, pattern in (("FLAIR", _FLAIR), ("T2star", _T2_STAR), ("T2", _T2)):
        if pattern.search(text):
            return sequence
    for kind in SEQUENCE_KINDS.values():
        if _words("|".join(re.escape(_spaced(spelling)) for spelling in (kind.name, *kind.other_names))).search(text):
            return kind.name
    return None


def is_valid_name(name: str) -> bool:
    """Sequence names become file names."""
    return re.fullmatch(r"[^\W_][\w\- ]{0,39}", name) is not None


def canonical_name(name: str) -> str:
    """The spelling of a sequence that the user named: a known one in any case or short form, or their own."""
    for kind in SEQUENCE_KINDS.values():
        if _squeezed(name) in map(_squeezed, (kind.name, *kind.other_names)):
            return kind.name
    if not is_valid_name(name.strip()):
        raise InputError(f"{name!r} cannot name a sequence. Use up to 40 letters, digits, spaces, '-' and '_'.")
    return name.strip()


def kind_of(name: str) -> SequenceKind:
    """What a user's name, such as FLAIR3D, stands for. An unknown one is a kind of its own."""
    return SEQUENCE_KINDS.get(name) or SEQUENCE_KINDS.get(recognise(name) or "") or SequenceKind(name)


def is_diffusion(name: str | None) -> bool:
    return name in SEQUENCE_KINDS and SEQUENCE_KINDS[name].is_diffusion


def in_standard_order(names: Iterable[str]) -> list[str]:
    given = set(names)
    return [name for name in SEQUENCE_KINDS if name in given] + sorted(given - SEQUENCE_KINDS.keys())


def by_preference_as_reference(names: Iterable[str]) -> list[str]:
    return sorted(in_standard_order(names), key=lambda name: SEQUENCE_KINDS.get(name, SequenceKind).reference_rank)


def best_to_show(names: Iterable[str]) -> str:
    """The sequence on which most lesions are easiest to see."""
    return min(names, key=lambda name: kind_of(name).display_rank)
