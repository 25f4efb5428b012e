"""Recognises sequences and masks from file names and series descriptions."""

import re
import unicodedata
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
# "FLAIR_tumour" and "lesion_FLAIR_1" are masks, and "tumour_7_FLAIR" is a scan.
_DISEASE_BESIDE_A_WEIGHTING = _words(rf"({_DISEASE})$|(lesions?|wmh)(?= \d\d?$| (on )?(t[12]|flair|dwi|adc))")
_ELSEWHERE = (
    r"[ctl]?spine|spinal(cord)?|cord|cerv(ical[e]?)?|thoracic|lumbar|lombaire|neck|hals|[hbl]ws|myelon|rachis"
    r"|columna|plexus"
)
_HEAD = _words(r"head|brain|skull|kopf|schae?del|cerebr[a-z]*|cran[a-z]*|(ge)?hirn")
_BIDS_ELSEWHERE = re.compile(r"(?<![a-z0-9])(acq|bp|voi)-[a-z0-9]*(spin(e(?!cho)|al)|cervical|lumbar|neck)")
NOT_OF_THE_HEAD = "not of the head"
_ANATOMY_MASK = _words(r"(brain|head|bet|icv|wm|gm|csf) ?(mask|seg)|^brain$|aseg|aparc|dseg|probseg")
_NOT_A_SEQUENCE = {
    "a localiser": _words(r"locali[sz]er|[a-z]*scout|survey|smartbrain|(3 ?)?pl(ane)? loc|^loc$|calibration"),
    "a phase image": _words(r"(?<!in )phase|pha|ph$|real$|imag$|imaginary"),
    "a projection": _words(r"mip|mnip|min ?ip"),
    "a screenshot": _words(r"screen ?(save|shot)|phoenixzipreport"),
    "a computed map": _words(
        r"fa(?! \d+ )|colfa|e ?adc|exp$|exponential|sub$|subtraction|defacemask"
        r"|(t[12]|t2 ?star|r2 ?star|b[01]|field) ?map|mp2rage( [a-z0-9]+)* t1 images"
    ),
    "another kind of image": _words(
        r"(stir|ciss(3d)?|fiesta|trufi|tof|mra|mrv|(?<!ven )bold|fmri|perf|perfusion|pwi|dsc|dce|p?c?asl|sbref"
        r"|inv ?[12])(?! \d+ )"  # before a number it is part of an id
    ),
}
_AGENT = (
    r"ce|cm|km|mdc|gd|gad[a-z]*|dotarem|magnevist|prohance|multihance|omniscan|clariscan"
    r"|contrast[eo]?|kontrast[a-z]*|inj(ection)?"
)
_WITHOUT = (
    r"pre|prae|pra|before|prior to|no|non|not|without|wo|w o|ohne|vor|kein|sans|avant|sin|sem|antes|senza|prima|zonder"
    r"|voor|bez|przed|pred|utan|uten|uden|fore"
)
_NAMES_AN_AGENT = _words(rf"(post)?({_AGENT})|post$")
_CONTRAST = _words(rf"(post)?({_AGENT})|post|(3d)?t1w?(c|ce|gd|km|post)|t1w?( [a-z]+| [23]d)* c")
_NO_CONTRAST = _words(
    rf"({_WITHOUT}) ?((de|del|do|di|iv|i v) )*({_AGENT}|(?<= )c)|s c|({_AGENT}) (no|none|false|free|neg)"
    r"|(un|non ?)enhanced"
)
# An examination "with and without contrast" says nothing of one of its series.
_BOTH = _words(
    rf"((with|w|mit|avec|con|com|met|post) ((and|or|und|et|y|e|en) )?({_WITHOUT})|wwo"
    rf"|({_WITHOUT}) ((and|or|und|et|y|e|en) )?(with|w|mit|avec|con|com|met|post))( iv)?( ({_AGENT}))?"
)
_PLAIN = _words(r"pre|nativ|native|t1w?(n|pre)")
_PREFIX = r"([se]|ax|sag|cor|tra)?(3d)?"  # Philips marks derived series with a letter, and people drop spaces
_GRADIENT_ECHO_3D = _words(r"(me)?mp ?2? ?rage|uni ?t1|bravo|f?spgr")
_UNIFORM = _words(r"(mp2rage|uni ?t1|uni)(?!.* den)")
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
# Words about anatomy, the time of surgery, or about the image that this one was registered to.
_ASIDE = _words(
    r"(pre|post) ?(op|operative|surg[a-z]*|treatment|therapy|rt|radiation|chemo|biopsy|resection|ictal|partum|mortem"
    r"|trauma[a-z]*|stroke|foss[a-z]*|fos|cran[a-z]*|circ[a-z]*|proc[a-z]*)|ant post|(fossa|fosse) post"
    r"|(to|in|reg) (t1(ce|c)?|t2|flair|dwi|adc)w?"
)


def is_image_file(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def without_suffix(name: str) -> str:
    return next((name[: -len(suffix)] for suffix in IMAGE_SUFFIXES if name.lower().endswith(suffix)), name)


def _spaced(name: str) -> str:
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", without_suffix(name).lower()))  # no accents
    text = re.sub(r"\+ ?/? ?- ?(c|gd|km|gad|contrast)(?![a-z])|c ?\+ ?/ ?-", " ", _BIDS_LABEL.sub("", text))
    text = re.sub(r"(?<![a-z0-9+])((c|gd|km)( ?\()?[-−–](?![a-z0-9]| spine)|[-−–]c(?![a-z0-9]))", " no ce ", text)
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
    kind = next((kind for kind, pattern in _NOT_A_SEQUENCE.items() if pattern.search(text)), None)
    return kind or (NOT_OF_THE_HEAD if is_elsewhere(name) else None)


def is_elsewhere(name: str) -> bool:
    """Whether a name, or DICOM's Body Part Examined, speaks of the spine or neck and not of the head."""
    text = _spaced(name)
    return bool((_words(_ELSEWHERE).search(text) or _BIDS_ELSEWHERE.search(name.lower())) and not _HEAD.search(text))


def has_noisy_background(name: str) -> bool:
    """The uniform image of an MP2RAGE has, unless it is denoised."""
    return _UNIFORM.search(_spaced(name)) is not None


def is_reformat(name: str) -> bool:
    return _REFORMAT.search(_spaced(name)) is not None


def is_gradient_echo_3d(name: str) -> bool:
    return _GRADIENT_ECHO_3D.search(_spaced(name)) is not None


def contrast_in(name: str) -> bool | None:
    """Whether the name says after contrast or before it. None if it says neither."""
    text = _BOTH.sub("", _spaced(name))
    if _NO_CONTRAST.search(text):
        return False
    return True if _CONTRAST.search(text) else False if _PLAIN.search(text) else None


def names_an_agent(name: str) -> bool:
    """Stricter than `contrast_in`: amid other words, "post" may mean anything."""
    return bool(contrast_in(name) and _NAMES_AN_AGENT.search(_spaced(name)))


def recognise(name: str, may_be_mask: bool = True) -> str | None:
    """The sequence that one name stands for, `MASK` for a lesion mask, or None."""
    text = _spaced(name)
    if passed_over_as(name):
        return None
    weighted = any(pattern.search(text) for pattern in (_T1, _T2, _FLAIR, _T2_STAR, _GRADIENT_ECHO_3D))
    is_scan = weighted or _DIFFUSION.search(text) or _ADC.search(text)
    disease = _DISEASE_BESIDE_A_WEIGHTING if is_scan else _words(_DISEASE)
    if may_be_mask and (_LESION_MASK.search(text) or disease.search(text)):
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
