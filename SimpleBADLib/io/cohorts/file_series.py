"""Image files as the recognition of sequences sees them: by name, and by the sidecars beside them."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.sequences import MASK, b_value_in, is_diffusion, passed_over_as, recognise, shell_of, without_suffix
from ...core.series import Series, has_agent, identify, plane_of
from ...core.sidecars import number_in, read_b_values, read_sidecar
from ..sources import is_part_of_a_study, source_in, split_source
from . import covariates

_PLANES = {"axial": "ax|axi|axial|tra|trans|transverse", "coronal": "cor|coronal", "sagittal": "sag|sagittal"}
_REPEAT = r"run[-_ ]?(\d+)|repeat|rep|rpt|wdh"
_ECHO = r"(?:echo-?|e)(\d)"
# Words in which two files of one study differ. Any other difference may be that of two patients.
_ABOUT_THE_ACQUISITION = (
    rf"{'|'.join(_PLANES.values())}|{_REPEAT}|{_ECHO}|(acq|rec|dir|ce|part)-[a-z0-9]+|[23]d|b\d+|\d+(\.\d)?mm"
    r"|[tf]?se|fs|iso|p\d|space|cube|blade|propeller|mpr|nd|norm|dark|fluid|post|pre|gd|km|uni|den|images"
)


def _word(pattern: str, name: str) -> re.Match[str] | None:
    return re.search(rf"(?<![a-z0-9])(?:acq-)?(?:{pattern})(?![a-z0-9])", name.lower())


def series_of_files(files: list[Path]) -> tuple[list[Series], dict[str, str]]:
    """With the covariates that their sidecars state. Only rivals have their headers read."""
    found = [series for file in files for series in _describe(file, read_sidecar(file))]
    sequences = [identity.sequence for identity in identify(found)]
    rivals = {sequence for sequence, count in Counter(sequences).items() if count > 1} - {None, MASK}
    found = [_measured(series) if name in rivals else series for series, name in zip(found, sequences, strict=True)]
    return found, covariates_of_files(files)


def covariates_of_files(files: list[Path]) -> dict[str, str]:
    fields = (field for file in reversed(files) for field in read_sidecar(file).items())
    return covariates.from_header({key: str(value) for key, value in fields if value is not None})


def _name_without_folder(file: Path) -> str:
    """A folder named like "post_12" often recurs in its files' names, and says nothing about their weighting."""
    name, folder = without_suffix(file.name), file.parent.resolve()
    if not is_part_of_a_study(folder):
        name = re.sub(rf"^{re.escape(folder.name)}[_\-]", "", name)
    return re.sub(r"^(sub-[^\W_]+_)?(ses-[^\W_]+_)?", "", name)


def _describe(file: Path, fields: dict[str, Any]) -> list[Series]:
    name, description = _name_without_folder(file), str(fields.get("SeriesDescription") or "")
    repeat, echo = _word(_REPEAT, name), _word(_ECHO, name)
    series = Series(
        (name,),
        file,
        number=int(repeat[1] or 2) if repeat else None,
        echo_time=number_in(fields, "EchoTime") or (float(echo[1]) if echo else None),
        is_one_echo=echo is not None,
        plane=next((plane for plane, words in _PLANES.items() if _word(words, name)), ""),
        body_part=str(fields.get("BodyPart") or fields.get("BodyPartExamined") or ""),
        owner=_owner(file.name, fields),
    )
    # A name that somebody chose says more than the header that the scanner wrote.
    if recognise(name) is None or (description and _squeezed(description) in _squeezed(name)):
        series = _as_acquired(series, description, fields)
    elif file.name.startswith("sub-"):
        series = replace(series, agent=has_agent(str(fields.get("ContrastBolusAgent") or "")))
    if (named := recognise(name)) and (not is_diffusion(named) or named == "ADC"):
        return [series]
    try:
        shells = Counter(read_b_values(file))
    except InputError:
        return [replace(series, flaw="its .bval file is not a list of b-values")]
    if shells.total() > 1:
        kind = series.image_type | {"DIFFUSION"}
        return [
            replace(
                series,
                source=source_in(file, {"b": f"{b:.0f}"}),
                part=f"b={b:.0f}",
                image_type=kind,
                b_value=b,
                repeats=n,
            )
            for b, n in sorted(shells.items())
        ]
    stated = [*shells, b_value_in(name) if recognise(name) else None, number_in(fields, "DiffusionBValue")]
    return [replace(series, b_value=next((shell_of(b_value) for b_value in stated if b_value is not None), None))]


def _squeezed(name: str) -> str:
    return "".join(re.findall(r"[a-z0-9]+", name.lower()))


def _as_acquired(series: Series, description: str, fields: dict[str, Any]) -> Series:
    def milliseconds(key: str) -> float | None:
        time = number_in(fields, key)
        return time * 1000 if time and (number_in(fields, "EchoTime") or 0) < 1 else time  # BIDS asks for seconds

    stated_type, number = fields.get("ImageType"), number_in(fields, "SeriesNumber")
    keeps_its_name = not description or passed_over_as(series.names[0])
    return replace(
        series,
        names=series.names if keeps_its_name else (description, *series.names),
        number=series.number if number is None else int(number),
        time=str(fields.get("AcquisitionTime") or ""),
        image_type=frozenset(map(str, stated_type if isinstance(stated_type, list) else ())),
        technique=frozenset(re.findall("[A-Z]+", str(fields.get("ScanningSequence")))),
        is_3d=fields.get("MRAcquisitionType") == "3D",
        repetition_time=milliseconds("RepetitionTime"),
        echo_time=milliseconds("EchoTime") or series.echo_time,
        inversion_time=milliseconds("InversionTime"),
        flip_angle=number_in(fields, "FlipAngle"),
        agent=has_agent(str(fields.get("ContrastBolusAgent") or "")),
    )


def _owner(file_name: str, fields: dict[str, Any]) -> str:
    """What is left of a name without the words about the acquisition."""
    about = f"{fields.get('SeriesDescription', '')} {fields.get('ProtocolName', '')} {fields.get('SeriesNumber', '')}"
    known = {word.lstrip("0") for word in re.findall(r"[^\W_]+", about.lower())}
    rest = re.sub(rf"(?<![a-z0-9])({_ABOUT_THE_ACQUISITION})(?![a-z0-9])", "", without_suffix(file_name).lower())
    words = re.findall(r"[^\W_]+", rest)
    return " ".join(word for word in words if word.lstrip("0") not in known and not recognise(word))


def _measured(series: Series) -> Series:
    from ..images import read_grid

    with suppress(InputError):  # it is reported if the file is chosen
        grid = read_grid(split_source(series.source)[0], series=True)
        across = grid.slice_axis
        return replace(
            series,
            plane=series.plane if across is None else plane_of(grid.to_world[:3, across].tolist()),
            slice_spacing=float(grid.spacing.max()),
            depth=float((grid.spacing * grid.size).min()),
        )
    return series
