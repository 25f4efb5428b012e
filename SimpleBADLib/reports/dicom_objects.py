"""What the SEG and the DICOM report share: the patient and the study of a source image, and the way to a file."""

import io
import warnings
from pathlib import Path
from typing import Any

import pydicom
from pydicom.config import RAISE
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.valuerep import DA, TM, validate_value

from ..core.version import VERSION

warnings.filterwarnings("ignore", message="The string .* person name")  # highdicom's, which quotes the patient's name

_UTF_8 = "ISO_IR 192"
EQUIPMENT: dict[str, Any] = {
    "manufacturer": "SimpleBAD",
    "manufacturer_model_name": "SimpleBAD",
    "software_versions": VERSION,
    "device_serial_number": "0",
}

# These must be present, but may be empty. Anonymisers remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_FILED_BY = ("PatientID", "PatientName")  # like the UIDs, they stay as the source has them, valid or not
_ENUMERATED = {
    "PatientSex": ("M", "F", "O"),
    "PatientIdentityRemoved": ("YES", "NO"),
    "QualityControlSubject": ("YES", "NO"),
    "SmokingStatus": ("YES", "NO", "UNKNOWN"),
    "PatientSexNeutered": ("ALTERED", "UNALTERED"),
    "PregnancyStatus": (1, 2, 3, 4),
    "LossyImageCompression": ("00", "01"),
}
_COPIED_GROUPS = (0x0008, 0x0010, 0x0012, 0x0032, 0x0038)
_ALSO_COPIED = (
    *("StudyID", "PositionReferenceIndicator", "LossyImageCompression"),
    *("DeviceSerialNumber", "SoftwareVersions"),
)


def save_object(path: Path, dataset: Dataset) -> None:
    """Through memory, since pydicom would hide that the disk is full."""
    dataset.SpecificCharacterSet = _UTF_8
    dataset.save_as(encoded := io.BytesIO(), enforce_file_format=True)
    path.write_bytes(encoded.getbuffer())


def read_source(file: Path) -> Dataset:
    """Its header, without those values that would make a copy invalid."""
    source = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    copied = [tag for tag in source.keys() if tag.group in _COPIED_GROUPS]  # noqa: SIM118, as iterating would parse all
    for tag in [*copied, *(pydicom.tag.Tag(keyword) for keyword in _ALSO_COPIED if keyword in source)]:
        if not _is_valid(source, tag):
            del source[tag]
    for keyword in _MAY_BE_EMPTY:
        source.setdefault(keyword, "")
    if source.get("PatientIdentityRemoved") == "YES" and not source.get("DeidentificationMethodCodeSequence"):
        source.DeidentificationMethod = source.get("DeidentificationMethod") or "Not stated in the source images"
    return source


def _is_valid(dataset: Dataset, tag: pydicom.tag.BaseTag) -> bool:
    """It also decodes the value, so that a copy can be written in another character set."""
    try:
        element = dataset[tag]
        if element.is_empty or element.VR == "UI" or element.keyword in _FILED_BY:
            return True
        if element.VR == "SQ":
            return all(_is_valid(item, inner) for item in element.value for inner in list(item.keys()))
        values = element.value if isinstance(element.value, MultiValue) else [element.value]
        if len(values) > 1 and not element.is_private and pydicom.datadict.dictionary_VM(tag) == "1":
            return False
        for value in values:
            validate_value(element.VR, str(value) if element.VR in ("DS", "IS", "PN") else value, RAISE)
            {"DA": DA, "TM": TM}.get(element.VR, str)(value)  # which know the calendar and the clock
    except Exception:  # pydicom raises many kinds on values that are not of their type
        return False
    return element.keyword not in _ENUMERATED or element.value in _ENUMERATED[element.keyword]
