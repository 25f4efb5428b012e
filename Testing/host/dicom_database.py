"""Stands in for `slicer.dicomDatabase`, CTK's ctkDICOMDatabase, with files linked where they lie."""

import pydicom
from pydicom.multival import MultiValue


class DicomDatabase:
    isOpen = True

    def __init__(self, files=()):
        self._headers = [pydicom.dcmread(file, stop_before_pixels=True) for file in files]

    def _values(self, wanted, **known):
        """Lists come back from PythonQt as tuples."""
        ((key, value),) = known.items()
        return tuple(dict.fromkeys(str(one.get(wanted, "")) for one in self._headers if one.get(key) == value))

    def _first(self, wanted, **known):
        return next(iter(self._values(wanted, **known)), "")

    def patients(self):
        return tuple(dict.fromkeys(one.PatientID for one in self._headers))

    def studiesForPatient(self, patient):
        return self._values("StudyInstanceUID", PatientID=patient)

    def patientForStudy(self, study):
        return self._first("PatientID", StudyInstanceUID=study)

    def studyForSeries(self, series):
        return self._first("StudyInstanceUID", SeriesInstanceUID=series)

    def seriesForStudy(self, study):
        return self._values("SeriesInstanceUID", StudyInstanceUID=study)

    def instancesForSeries(self, series):
        return self._values("SOPInstanceUID", SeriesInstanceUID=series)

    def filesForSeries(self, series):
        return self._values("filename", SeriesInstanceUID=series)

    def fileForInstance(self, instance):
        return self._first("filename", SOPInstanceUID=instance)

    def nameForPatient(self, patient):
        return self._first("PatientName", PatientID=patient)

    def descriptionForStudy(self, study):
        return self._first("StudyDescription", StudyInstanceUID=study)

    def fieldForStudy(self, field, study):
        return self._first(field, StudyInstanceUID=study)

    def instanceValue(self, instance, tag):
        """Text, with backslashes between several values. Of a private tag of unstated type, the first byte."""
        header = next((one for one in self._headers if one.SOPInstanceUID == instance), {})
        element = header.get(int(tag.replace(",", ""), 16))
        value = "" if element is None or element.value is None else element.value
        if value and element.is_private and header.file_meta.TransferSyntaxUID.is_implicit_VR:
            raw = pydicom.dcmread(header.filename, stop_before_pixels=True).get_item(element.tag)
            return f"{raw.value[0]:02x}"
        return "\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value)
