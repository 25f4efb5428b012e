"""AE: what a convolutional autoencoder fails to reconstruct of a z-map."""
