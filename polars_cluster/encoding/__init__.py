"""From frames to arrays: column choice, kinds, scaling and vocabularies."""
