"""Wires a task to a learner: run folders, validation, resume and sweeps."""
