"""What changed since a prior exam, measured from the images."""
