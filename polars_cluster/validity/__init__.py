"""Measures of a clustering, from arrays to numbers."""
