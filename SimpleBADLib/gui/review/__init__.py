"""The Review tab: computing a study's maps, and reading its findings."""
