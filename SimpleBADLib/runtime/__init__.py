"""Runs work over a cohort, on threads or a cluster. It knows nothing of MRI."""
