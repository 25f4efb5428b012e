"""`outline`: a missed lesion as a described finding, from one point in it."""

from typing import Any

from ..core.options import OutlineOptions, PathLike
from ..core.progress import Listener, ignore
from ..core.review import Review
from ..io.cohorts.selection import as_path
from ..result.outlining import outline_result
from .signatures import takes


@takes(OutlineOptions)
def outline(result: PathLike, out: PathLike, *, progress: Listener = ignore, **options: Any) -> Review:
    """Writes a result's review anew, with the reader's outlines described and, at a point, one more that is grown.

    Parameters
    ----------
    result : path
        What `detect`, `evaluate` or `Result.save` wrote for one study.
    out : path
        Gets review.json and the folder outlines.

    Examples
    --------
    >>> described = sb.outline("maps", "outlined").drawn
    """
    return outline_result(as_path(result), as_path(out), OutlineOptions(**options))
