"""Grids of runs, locally or on Ray."""
