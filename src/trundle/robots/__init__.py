"""A robot's body, limits, motion and delay."""
