"""The encoded table, distances on it, and searches by distance."""
