"""Scans, results and views in Slicer's scene. Nothing here needs the panel."""
