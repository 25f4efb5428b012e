"""Files to studies and scans, and images to files."""
