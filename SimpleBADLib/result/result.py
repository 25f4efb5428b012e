"""What was found in one study, in memory."""

import html
import shutil
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path

import SimpleITK as sitk

from ..core.atomic import new_folder, refuse_existing
from ..core.errors import InputError
from ..core.notices import Notice
from ..core.options import PathLike
from ..core.review import ReportNotes
from ..core.study_record import (
    EXAMINED_FILE,
    FINDINGS_FILE,
    FINDINGS_TABLE,
    REPORT_FILE,
    STUDY_FILE,
    Finding,
    StudyRecord,
    map_file,
)
from ..io.images import open_image, to_image
from ..reports.findings_table import write_findings_table
from .folders import Images, write_record, writing


class Result:
    """One study's maps, findings and report. In a notebook it shows its report.

    Parameters
    ----------
    It comes from `examine` or `Result.load`. `record` is the content of study.json.

    Examples
    --------
    >>> result = sb.examine("patient")
    >>> scores = result.maps["fused"]
    >>> volumes = [finding.volume_ml for finding in result.findings]
    """

    def __init__(self, record: StudyRecord, images: Images, notes: ReportNotes, report: Callable[[], str]) -> None:
        self.record, self.images, self._notes, self._report = record, images, notes, cache(report)

    @staticmethod
    def load(folder: PathLike) -> "Result":
        """Opens what `detect` or `save` wrote for one study.

        Parameters
        ----------
        folder : path

        Examples
        --------
        >>> result = sb.Result.load("maps")
        """
        return _StoredResult(Path(folder).expanduser().absolute())

    @cached_property
    def maps(self) -> Mapping[str, sitk.Image]:
        """The scores by method, 0 where not examined."""
        return {method: self.image(map_file(method)) for method in self.record.scales}

    @property
    def labels(self) -> sitk.Image | None:
        """The findings under their numbers, on the grid of the maps."""
        return None if self.record.findings is None else self.image(FINDINGS_FILE)

    @property
    def examined(self) -> sitk.Image:
        """1 where any map examined."""
        return self.image(EXAMINED_FILE)

    @property
    def findings(self) -> list[Finding] | None:
        """Strongest first, or by their change since a prior exam.

        None, not an empty list, if no method ran that gives findings.
        """
        return self.record.findings

    @property
    def notices(self) -> list[Notice]:
        """What a reader must know. Each has a `code`, a `severity`, a `text` that names nobody, and a `detail`."""
        return self.record.notices

    @property
    def report(self) -> str:
        """A page of HTML, or nothing with `maps_only`."""
        return self._report()

    def image(self, file_name: str) -> sitk.Image:
        """Any of its images.

        Parameters
        ----------
        file_name : str
            As in a result's folder.

        Examples
        --------
        >>> z = sb.examine("patient", z_maps=True).image("z_FLAIR.nii.gz")
        """
        return to_image(*self.images[file_name])

    def save(self, folder: PathLike) -> Path:
        """Writes what `detect` writes, and any scan that was given in memory, since `export` needs it.

        Parameters
        ----------
        folder : path
            New or empty: nothing is overwritten.

        Examples
        --------
        >>> folder = sb.examine("patient").save("saved")
        """
        refuse_existing(target := Path(folder).expanduser())
        with new_folder(target, last=STUDY_FILE) as partial:
            self.write_into(partial)
        return target

    def write_into(self, folder: Path) -> None:
        with writing(folder, self.images):
            self._notes.save(folder)
            if self.report:
                (folder / REPORT_FILE).write_text(self.report, encoding="utf-8")
            if self.findings is not None:
                write_findings_table(folder / FINDINGS_TABLE, self.findings, self.record.sequences)
        write_record(folder, self.record)

    def __repr__(self) -> str:
        found = "" if self.findings is None else f", {len(self.findings)} findings"
        return f"<Result of {', '.join(self.record.scales)}{found}, {len(self.notices)} notices>"

    def _repr_html_(self) -> str:
        """In a frame, so that the report's styles stay out of the notebook."""
        return f'<iframe srcdoc="{html.escape(self.report)}" style="width: 100%; height: 50em; border: 0"></iframe>'


class _StoredResult(Result):
    def __init__(self, folder: Path) -> None:
        if not (folder / STUDY_FILE).is_file():
            raise InputError(f"{folder} holds no {STUDY_FILE}. Name the folder that detect wrote for one study.")
        self._folder, self.record = folder, StudyRecord.load(folder)

    @property
    def report(self) -> str:
        file = self._folder / REPORT_FILE
        return file.read_text(encoding="utf-8") if file.exists() else ""

    def image(self, file_name: str) -> sitk.Image:
        return open_image(self._folder / file_name)

    def write_into(self, folder: Path) -> None:
        """With its review."""
        shutil.copytree(self._folder, folder, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
