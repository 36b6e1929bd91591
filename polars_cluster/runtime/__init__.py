"""Compilation policy, vector primitives, threads, memory budget and progress."""
