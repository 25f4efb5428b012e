"""What the reader said of the findings, as the report, the table and the segmentations give it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..core.finding_text import title_of
from ..core.study_record import Finding


@dataclass(frozen=True)
class Remarks:
    """The mappings are by finding."""

    verdicts: Mapping[int, str] = field(default_factory=dict)  # each begins with a word of core/review.py
    comments: Mapping[int, str] = field(default_factory=dict)
    names: Mapping[int, str] = field(default_factory=dict)
    corrected: Mapping[int, str] = field(default_factory=dict)  # the place that the reader's correction replaced
    threshold: float | None = None  # where the reader has moved it to

    @property
    def texts(self) -> list[str]:
        return [*self.comments.values(), *self.names.values(), *self.corrected.values()]

    def title_of(self, finding: Finding) -> str:
        """On one line, with the name that the reader gave to it and its change since a prior exam."""
        more = ", ".join(filter(None, (" ".join(self.names.get(finding.number, "").split()), finding.change)))
        return f"{title_of(finding)} ({more})" if more else title_of(finding)

    def on(self, number: int) -> str:
        correction = f"Corrected from “{self.corrected[number]}”." if number in self.corrected else ""
        return f"{correction} {self.comments.get(number, '')}".strip()
