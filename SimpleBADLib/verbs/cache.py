"""`cache`: the aligned studies that training keeps."""

from ..core.options import PathLike
from ..model.cache import Cache, CacheState


def cache(folder: PathLike | None = None, *, cache: PathLike | None = None, clear: bool = False) -> CacheState:
    """Gives the cache's `folder`, `files`, `size` and `limit`.

    Parameters
    ----------
    folder, cache : path
        Either names the cache, as for `train`.
    clear : bool
        First remove all that no running training needs.

    Examples
    --------
    >>> state = sb.cache(clear=True)
    """
    store = Cache(cache or folder)
    if clear and store.aligned.is_dir():
        store.trim(0)
    return store.state()
