"""Clustering algorithms, from arrays to arrays."""
