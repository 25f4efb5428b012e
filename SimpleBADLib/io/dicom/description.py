"""A DICOM stack as the recognition of sequences sees it."""

from pathlib import Path

from pydicom.dataset import Dataset

from ...core.series import Series, has_agent, plane_of
from ..cohorts import covariates
from .headers import group_of, number_of, text_of, values_of
from .series import Stack
from .slice_geometry import layout_of

_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_COVARIATE_KEYWORDS = (
    *("PatientAge", "PatientBirthDate", "StudyDate", "PatientSex"),
    *("Manufacturer", "ManufacturerModelName", "MagneticFieldStrength"),
)


def describe(stack: Stack, source: Path) -> Series:
    header, first, layout = stack.header, stack.slices[0], layout_of(stack.slices)
    timing, modifier = (group_of(header, 0, f"MR{name}Sequence") for name in ("TimingAndRelatedParameters", "Modifier"))
    image_type = {"DICOM", *first.image_type} | ({"DIFFUSION"} if "b" in stack.within_series else set())
    if (number_of(header, "SamplesPerPixel") or 1) > 1 or "COLOR" in text_of(header, "PhotometricInterpretation"):
        image_type.add("COLOUR")
    elif text_of(header, "SOPClassUID").startswith(_SECONDARY_CAPTURE) and not first.axes:
        image_type.add("SCREEN SAVE")
    if text_of(header, "Modality") not in ("MR", ""):
        image_type.add("NOT MR")
    names = [text_of(header, "SeriesDescription"), text_of(header, "ProtocolName")]
    if names[0] and text_of(header, "Manufacturer").upper().startswith("GE"):
        del names[1]  # there it names the whole examination
    return Series(
        names=tuple(filter(None, names)) or ("unnamed",),
        source=source,
        part=",".join(f"{key}={value}" for key, value in stack.within_series.items()),
        number=int(stack.keys["series"]),
        time=_time(header),
        image_type=frozenset(image_type),
        technique=_technique(header),
        is_3d=text_of(header, "MRAcquisitionType") == "3D",
        repetition_time=number_of(timing, "RepetitionTime"),
        echo_time=first.echo_time,
        is_one_echo="echo" in stack.within_series,
        inversion_time=number_of(modifier, "InversionTimes", "InversionTime"),
        flip_angle=number_of(timing, "FlipAngle"),
        b_value=float(stack.within_series["b"]) if "b" in stack.within_series else first.b_value,
        agent=_has_agent(header),
        body_part=text_of(header, "BodyPartExamined"),
        plane=plane_of(layout.normal),
        slice_spacing=layout.spacing,
        depth=layout.depth,
        repeats=layout.repeats,
        flaw=layout.flaw,
    )


def covariates_of(header: Dataset) -> dict[str, str]:
    return covariates.from_header({keyword: text_of(header, keyword) for keyword in _COVARIATE_KEYWORDS})


def _time(header: Dataset) -> str:
    """Date and time to the second, or nothing. A reformat keeps the time of its acquisition."""
    day = text_of(header, "AcquisitionDate") or text_of(header, "SeriesDate") or text_of(header, "StudyDate")
    clock = (text_of(header, "AcquisitionTime") or text_of(header, "SeriesTime")).replace(":", "")
    return text_of(header, "AcquisitionDateTime")[:14] or (clock and day + clock[:6])


def _technique(header: Dataset) -> frozenset[str]:
    if stated := values_of(header, "ScanningSequence"):
        return frozenset(stated)
    enhanced = {
        "SE": text_of(header, "EchoPulseSequence") == "SPIN",
        "GR": text_of(header, "EchoPulseSequence") == "GRADIENT",
        "EP": text_of(header, "EchoPlanarPulseSequence") == "YES",
        "IR": text_of(group_of(header, 0, "MRModifierSequence"), "InversionRecovery") == "YES",
    }
    return frozenset(name for name, used in enhanced.items() if used)


def _has_agent(header: Dataset) -> bool:
    if administered := text_of(group_of(header, 0, "ContrastBolusUsageSequence"), "ContrastBolusAgentAdministered"):
        return administered == "YES"
    named = has_agent(text_of(header, "ContrastBolusAgent"))
    return named or bool(values_of(header, "ContrastBolusAgentSequence") or number_of(header, "ContrastBolusVolume"))
