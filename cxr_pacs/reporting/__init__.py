"""Assessments to DICOM objects: the structured report and the summary image."""
