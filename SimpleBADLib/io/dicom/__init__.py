"""DICOM folders to series and volumes."""
