"""What is known of each kind of sequence."""

from dataclasses import dataclass

DARK, BRIGHT, MOSTLY_BRIGHT = "dark", "bright", "mostly bright"
_LAST = 100


@dataclass(frozen=True)
class SequenceKind:
    """A kind of MR sequence. `register_sequence` makes a new one known to every verb.

    Parameters
    ----------
    name : str
        As in tables, file names and `NAME=FILE`.
    other_names : tuple of str
        Further spellings of it, in lower case.
    fluid : "dark", "bright", "mostly bright" or None
        CSF against brain tissue.
    weights : (float, float)
        How much a brighter and a darker signal count towards a finding. FLAIR has (1, 0.15).
    reference_rank, display_rank : int
        The lowest is preferred as the reference of a registration, and as the image under a map.
    spot_sign : 1, -1 or 0
        Whether lesions of a few millimetres are bright on it, dark, or not sought.
    only_lesions_are_bright : bool
        Neither fluid nor vessels are bright on it.
    is_diffusion : bool
        Such images share one transform if they share a grid.

    Examples
    --------
    >>> kind = sb.SequenceKind("DIR", ("double inversion",), fluid="dark", weights=(1.0, 0.1))
    """

    name: str
    other_names: tuple[str, ...] = ()
    fluid: str | None = None
    weights: tuple[float, float] = (0.3, 0.3)
    reference_rank: int = _LAST
    display_rank: int = _LAST
    spot_sign: int = 0
    only_lesions_are_bright: bool = False
    is_diffusion: bool = False


SEQUENCE_KINDS: dict[str, SequenceKind] = {}  # by name, in the order in which sequences are listed


def register_sequence(kind: SequenceKind) -> None:
    """Makes a kind of sequence known to every verb of this process.

    Parameters
    ----------
    kind : SequenceKind

    Examples
    --------
    >>> sb.register_sequence(sb.SequenceKind("DIR", ("double inversion",), fluid="dark", weights=(1.0, 0.1)))
    """
    SEQUENCE_KINDS[kind.name] = kind


for _kind in (
    SequenceKind("T1", ("t1w",), DARK, (0.2, 0.2), reference_rank=2, display_rank=8),
    SequenceKind("T1ce", ("t1c", "t1gd"), DARK, (0.15, 0.3), reference_rank=4, display_rank=6, spot_sign=1),
    SequenceKind("T2", ("t2w",), BRIGHT, (0.25, 0.15), reference_rank=1, display_rank=2),
    SequenceKind(
        "FLAIR",
        ("t2flair",),
        DARK,
        (1.0, 0.15),
        reference_rank=5,
        display_rank=1,
        spot_sign=1,
        only_lesions_are_bright=True,
    ),
    SequenceKind("T2star", (), MOSTLY_BRIGHT, (0.15, 0.3), reference_rank=6, display_rank=4, spot_sign=-1),
    SequenceKind("ADC", (), BRIGHT, (0.15, 0.3), reference_rank=9, display_rank=9, is_diffusion=True),
    SequenceKind("DWI_b0", ("b0",), BRIGHT, (0.2, 0.1), reference_rank=7, display_rank=3, is_diffusion=True),
    SequenceKind(
        "DWI",
        (),
        None,
        (0.7, 0.1),
        reference_rank=8,
        display_rank=5,
        only_lesions_are_bright=True,
        is_diffusion=True,
    ),
    SequenceKind("MPRAGE", (), DARK, (0.15, 0.2), reference_rank=3, display_rank=7, spot_sign=1),
):
    register_sequence(_kind)
