"""The process that runs the command line for the panel, its jobs and its packages."""
