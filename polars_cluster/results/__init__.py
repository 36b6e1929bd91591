"""Fitted results, from arrays to frames."""
