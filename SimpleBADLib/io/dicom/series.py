"""DICOM files sorted into series and their 3D stacks, and the way from a source back to its files."""

import os
import threading
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from pydicom.dataset import Dataset

from ..exam_facts import KEYWORDS
from ..sources import files_under, is_dicom, source_in, split_source, visible_entries
from .headers import Slice, number_of, slices_in, text_of

_SAME_AXIS = 1e-3
_reading = threading.Lock()


@dataclass(frozen=True, eq=False)
class Stack:
    """The slices of one series that share a contrast and a plane."""

    slices: list[Slice]
    folder: Path  # the deepest that holds the whole series
    within_series: dict[str, str]  # what tells it from the series' other stacks

    @property
    def header(self) -> Dataset:
        return self.slices[0].header

    @property
    def exam_fields(self) -> dict[str, str]:
        return {keyword: text_of(self.header, keyword) for keyword in KEYWORDS}

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(part.file for part in self.slices))

    @cached_property
    def keys(self) -> dict[str, str]:
        b_value = self.slices[0].b_value
        return {
            "study": text_of(self.header, "StudyInstanceUID"),
            "series": f"{number_of(self.header, 'SeriesNumber') or 0:.0f}",
            "uid": text_of(self.header, "SeriesInstanceUID"),
            "b": "" if b_value is None else f"{b_value:.0f}",
        } | self.within_series

    def matches(self, selector: Mapping[str, str]) -> bool:
        return selector.items() <= self.keys.items()


def read_stacks(files: Iterable[Path]) -> list[Stack]:
    """Reads headers only. Of two copies of a file, the first counts."""
    series: dict[tuple[str, str], dict[object, list[Slice]]] = {}
    seen = set()
    for part in (part for file in files for part in slices_in(file)):
        name = (text_of(part.header, "SeriesInstanceUID"), text_of(part.header, "PatientID"))
        stacks = series.setdefault(name, {})
        key = (part.image_type, part.echo_time, part.b_value or 0, part.size, _plane(part, stacks))
        if (identity := (name, key, part.instance, part.frame, part.position)) not in seen:
            seen.add(identity)
            stacks.setdefault(key, []).append(part)
    return [stack for stacks in series.values() for stack in split_stacks(list(stacks.values()))]


def _plane(part: Slice, stacks: dict[object, list[Slice]]) -> tuple[float, ...]:
    """The axes of an earlier slice, if they differ by rounding alone."""
    for first, *_ in stacks.values():
        if len(first.axes) == len(part.axes) and all(
            abs(a - b) < _SAME_AXIS for a, b in zip(first.axes, part.axes, strict=True)
        ):
            return first.axes
    return part.axes


def split_stacks(groups: list[list[Slice]]) -> list[Stack]:
    """Names the groups of one series' slices by what differs between them."""
    folder = Path(os.path.commonpath({part.file.parent for group in groups for part in group}))
    groups.sort(key=lambda slices: (-len(slices), slices[0].image_type, slices[0].axes))
    echoes = sorted({slices[0].echo_time or 0 for slices in groups})
    several_b = len({slices[0].b_value or 0 for slices in groups}) > 1
    selectors = [
        ({"b": f"{slices[0].b_value or 0:.0f}"} if several_b else {})
        | ({"echo": str(echoes.index(slices[0].echo_time or 0) + 1)} if len(echoes) > 1 else {})
        for slices in groups
    ]
    stacks, counted = [], Counter[str]()
    for slices, selector in zip(groups, selectors, strict=True):
        counted[str(selector)] += 1
        part = {"part": str(counted[str(selector)])} if selectors.count(selector) > 1 else {}
        stacks.append(Stack(slices, folder, selector | part))
    return stacks


def sources_of(stacks: list[Stack], shared: Container[Path] = ()) -> list[Path]:
    """A series is named by its number, or by its UID where its folder may hold that number twice.

    `shared` are the folders that hold other series than `stacks` too.
    """
    numbered: dict[tuple[Path, str], set[str]] = {}
    for stack in stacks:
        for holder in {
            above for folder in {file.parent for file in stack.files} for above in (folder, *folder.parents)
        }:
            numbered.setdefault((holder, stack.keys["series"]), set()).add(stack.keys["uid"])

    def source(stack: Stack) -> Path:
        alone = len(numbered[stack.folder, stack.keys["series"]]) == 1 and stack.folder not in shared
        name = "series" if alone else "uid"
        return source_in(stack.folder, {name: stack.keys[name]} | stack.within_series)

    return list(map(source, stacks))


def stacks_at(source: Path) -> list[Stack]:
    """Those that a source may mean. One DICOM file stands for the stack that it is a slice of."""
    place, selector = split_source(source.absolute())
    if not (place.is_dir() or is_dicom(place)):
        return []
    files = files_under(place) if place.is_dir() else filter(Path.is_file, visible_entries(place.parent))
    listing = tuple((file, (status := file.stat()).st_mtime_ns, status.st_size) for file in files)
    with _reading:  # the sequences of a study are read side by side, often from one folder
        stacks = _cached_stacks(listing)
    if not place.is_dir():
        uids = {text_of(part.header, "SeriesInstanceUID") for part in slices_in(place)}
        series = [stack for stack in stacks if stack.keys["uid"] in uids]
        stacks = series if selector else [stack for stack in series if place in stack.files] or series
    return [stack for stack in stacks if stack.matches(selector)]


@lru_cache(maxsize=8)
def _cached_stacks(listing: tuple[tuple[Path, int, int], ...]) -> list[Stack]:
    return read_stacks(file for file, *_ in listing)
