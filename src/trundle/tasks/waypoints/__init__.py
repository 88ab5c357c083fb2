"""Bend a path of n points round the obstacles."""
