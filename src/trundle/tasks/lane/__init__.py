"""Trace a yellow line from a front camera. Importing this package loads neither Numba nor torch."""
