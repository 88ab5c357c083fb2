"""Geometry, motion, range sensors, the camera, grid search and random streams."""
