"""Where scanners state a DICOM image's b-value. The engine and the panel read the header, each in its own way."""

import re
from collections.abc import Callable

from .sequences import is_diffusion, recognise, shell_of

PRIVATE_B_TAGS = {"SI": 0x0019100C, "GE": 0x00431039, "PH": 0x20011003}  # by the start of the maker's name

_GE_OFFSET = 1_000_000_000  # added to the b-value in series that have several


def stated_b_value(
    standard: float | None, text_of: Callable[[str], str], number_of: Callable[[int], float | None]
) -> float | None:
    """`standard` is DiffusionBValue. `text_of` reads an element by its keyword, and `number_of` by its tag."""
    maker = text_of("Manufacturer").upper()[:2]
    private = PRIVATE_B_TAGS.get(maker)
    if (
        maker == "GE"
        and "EP" not in text_of("ScanningSequence")
        and not is_diffusion(recognise(text_of("SeriesDescription")))
    ):
        private = None  # other sequences keep other numbers there
    found = standard
    if not found and private and (stated := number_of(private)) is not None:
        found = stated
    if found is None and (named := re.match(r"\W?(?:ep|re)_b(\d+)(?!\d|_\d)", text_of("SequenceName"))):
        found = float(named[1])  # survives the removal of Siemens' private elements
    return None if found is None else shell_of(found % _GE_OFFSET)
