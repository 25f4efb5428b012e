"""`export`: reviewed findings as a segmentation, a DICOM SEG and a report."""

from typing import Any

from ..core.options import ExportOptions, PathLike
from ..core.progress import Listener, ignore
from ..io.cohorts.selection import as_path
from ..result.exporting import Exported, export_result
from .signatures import takes


@takes(ExportOptions)
def export(result: PathLike, out: PathLike, *, progress: Listener = ignore, **options: Any) -> Exported:
    """Writes the accepted findings for ITK-SNAP, Slicer and DICOM, and the report as HTML and PDF.

    Gives `folder`, `accepted`, the `dicom` SEG, and `failures`: the files that could not be written, with the causes.

    Parameters
    ----------
    result : path
        What `detect`, `evaluate` or `Result.save` wrote for one study.
    out : path

    Examples
    --------
    >>> accepted = sb.export("maps", "reviewed", accept="all").accepted
    """
    return export_result(as_path(result), as_path(out), ExportOptions(**options), progress)
