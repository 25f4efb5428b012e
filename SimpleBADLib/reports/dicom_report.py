"""The report as an Encapsulated PDF, filed in the study of a source image."""

from pathlib import Path

import highdicom
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from .dicom_objects import EQUIPMENT, read_source, save_object

_SERIES_NUMBER = 9001
_TITLE = "SimpleBAD report (research)"


def write_dicom_report(path: Path, pdf: bytes, source_file: Path, may_name_patient: bool) -> None:
    source = read_source(source_file)
    document = highdicom.base.SOPClass(
        study_instance_uid=source.StudyInstanceUID,
        series_instance_uid=highdicom.UID(),
        series_number=_SERIES_NUMBER,
        series_description=_TITLE,
        sop_instance_uid=highdicom.UID(),
        sop_class_uid=EncapsulatedPDFStorage,
        instance_number=1,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **EQUIPMENT,
    )
    document.copy_patient_and_study_information(source)
    document.ConversionType = "WSD"  # made on a workstation
    document.AcquisitionDateTime, document.ConceptNameCodeSequence = "", []
    document.BurnedInAnnotation = "YES" if may_name_patient else "NO"
    document.DocumentTitle, document.MIMETypeOfEncapsulatedDocument = _TITLE, "application/pdf"
    document.EncapsulatedDocument, document.EncapsulatedDocumentLength = pdf + b"\0" * (len(pdf) % 2), len(pdf)
    save_object(path, document)
