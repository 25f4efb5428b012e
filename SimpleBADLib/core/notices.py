"""What the user should know about a study or a run. The work goes on."""

from dataclasses import dataclass

NOTE = "note"  # how the work was done
WARNING = "warning"  # the result may be wrong or incomplete
SHIFT = "shift"  # the study is unlike the model's cohort


@dataclass(frozen=True)
class Notice:
    """Something to know about a study or a run, as in `Result.notices`.

    Parameters
    ----------
    code, severity, text, detail, study : str
        As below. The severity is "note", "warning" or "shift".

    Examples
    --------
    >>> warnings = [notice.message for notice in sb.Result.load("maps").notices if notice.severity != "note"]
    """

    code: str  # for programs, such as "weak_registration"
    severity: str
    text: str  # names no person, study, file, series description or date, so that any report may show it
    detail: str = ""  # whole sentences that may name them
    study: str | None = None  # its id, in the progress of a cohort

    @property
    def message(self) -> str:
        """All of it, for the user's own screen."""
        words = f"{self.text} {self.detail}".strip()
        return f"{self.study}: {words}" if self.study else words
