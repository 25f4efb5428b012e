"""Which findings a report pictures in a row of their own, on which sequences, and which share a contact sheet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..core import finding_text
from ..core.change import ENLARGED, NEW, NOT_COMPARED, RESOLVED
from ..core.sequences import kind_of
from ..core.study_record import Finding
from ..findings.outlines import Outline
from .document import Figure, Paragraph, Picture
from .key_images import Crop, close_up, contact_print, counterpart_close_up, locator
from .remarks import Remarks
from .slices import AXIAL, CORONAL, Counterpart, Slices

ROW_LENGTH = 5
_CONTACT_COLUMNS, _PAIRED_CONTACT_COLUMNS = 4, 3
_MOST_ROWS = 4
_WORTH_A_ROW_MM = 15
_READ_TOGETHER = {"DWI": "ADC", "ADC": "DWI", "T1ce": "T1"}


class Earlier(NamedTuple):
    """One sequence of a prior exam."""

    prior: Counterpart
    subtraction: Counterpart


class PicturedFindings:
    """`outlines` are by finding, in template points. `earlier` is by sequence, and empty without a prior exam."""

    def __init__(
        self,
        scans: Mapping[str, Slices],
        findings: Sequence[Finding],
        outlines: Mapping[int, Outline],
        earlier: Mapping[str, Earlier],
    ) -> None:
        self._scans, self._findings, self._outlines, self._earlier = scans, findings, outlines, earlier
        self._crops = {finding.number: self._crop(finding) for finding in findings}

    def image_of(self, number: int) -> str:
        """Where to look a finding up, such as "FLAIR, series 5, image 14"."""
        slices, crop = self._crops[number]
        return f"{slices.name}, {slices.number_at(crop.centre)}"

    def figures(self, remarks: Remarks) -> Iterator[Figure]:
        in_rows = _deserving_a_row(self._findings)
        for finding in self._findings:
            if finding.number in in_rows:
                verdict = remarks.verdicts.get(finding.number)
                facts = filter(None, (finding.location, finding_text.size_of(finding), finding.pattern, verdict))
                caption = Paragraph(f"{'; '.join(facts)}.", f"{remarks.title_of(finding)}:")
                yield Figure(self._row(finding), ROW_LENGTH, caption)
        if prints := [self._contact_print(finding) for finding in self._findings if finding.number not in in_rows]:
            caption = Paragraph(
                "The prior exam is in the middle, and this one on the right." * bool(self._earlier),
                "The other findings.",
            )
            yield Figure(prints, _PAIRED_CONTACT_COLUMNS if self._earlier else _CONTACT_COLUMNS, caption)

    def _crop(self, finding: Finding) -> tuple[Slices, Crop]:
        """On the first of its sequences that covers it."""
        outline = self._outlines[finding.number]
        scans, middle = [self._scans[name] for name in self._sequences(finding)], outline.middle
        slices = next((each for each in scans if each.covers(middle)), scans[0])
        return slices, Crop.around(outline, slices)

    def _sequences(self, finding: Finding) -> list[str]:
        """The most telling first, each followed by the one that it is read with."""
        telling = ["DWI"] if finding_text.restricts(finding) else []
        telling += [finding.shown_on or next(iter(finding.deviations), "")]
        if finding.change != NOT_COMPARED:
            telling = [*(name for name in telling if name in self._earlier), *list(self._earlier)[:1], *telling]
        telling += ["T1ce"] if finding.enhancing_ml else []
        paired = [name for first in telling for name in (first, _READ_TOGETHER.get(first, ""))]
        ranked = dict.fromkeys([*paired, *finding.deviations, *by_display_rank(self._scans)])
        return [name for name in ranked if name in self._scans]

    def _row(self, finding: Finding) -> list[Picture]:
        first, crop = self._crops[finding.number]
        others = [self._scans[name] for name in self._sequences(finding) if name != first.name]
        row, earlier = [close_up(crop, first, first.name, outlined=True)], self._earlier.get(first.name)
        if earlier and finding.change != NOT_COMPARED:
            then = counterpart_close_up(crop, first, earlier.prior, f"Prior {first.name}", finding.change == RESOLVED)
            row = [then, *row, counterpart_close_up(crop, first, earlier.subtraction, "Now minus prior", False)]
        row.insert(0, locator(crop, first))
        for slices in [each for each in others if each.covers(crop.centre)][: ROW_LENGTH - len(row)]:
            row.append(close_up(crop, slices, slices.name, outlined=False))
        if len(row) < ROW_LENGTH and first.reads_in_any_plane and first.plane == AXIAL:
            coronal = Crop.around(self._outlines[finding.number], first, CORONAL)
            row.append(close_up(coronal, first, first.name, outlined=True, plane=CORONAL))
        return row

    def _contact_print(self, finding: Finding) -> Picture:
        slices, crop = self._crops[finding.number]
        title = ", ".join(filter(None, (f"{finding.number}. {finding_text.brief_place_of(finding)}", finding.change)))
        signs = ["enhancing"] * bool(finding.enhancing_ml) + [finding_text.RESTRICTED] * finding_text.restricts(finding)
        facts = ", ".join(filter(None, (finding.location, finding_text.size_of(finding), *signs)))
        prior = self._earlier[slices.name].prior if slices.name in self._earlier else None
        return contact_print(crop, slices, prior, title, facts)


def by_display_rank(scans: Mapping[str, Slices]) -> list[str]:
    return sorted(scans, key=lambda name: kind_of(name).display_rank)


def _deserving_a_row(findings: Sequence[Finding]) -> set[int]:
    """All of a few. Of many, in this order: new or enlarged, the largest, the first, enhancing or restricted, large."""
    by_size = sorted(findings, key=lambda finding: -finding.volume_ml)
    if len(findings) > _MOST_ROWS:
        active = [finding for finding in by_size if finding.enhancing_ml or finding_text.restricts(finding)]
        grown = [finding for finding in by_size if finding.change in (NEW, ENLARGED)]
        large = [finding for finding in by_size if finding.diameter_mm >= _WORTH_A_ROW_MM]
        by_size = [*grown, by_size[0], findings[0], *active, *large]
    return set(list(dict.fromkeys(finding.number for finding in by_size))[:_MOST_ROWS])
