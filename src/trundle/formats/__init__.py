"""Readers that turn users' files into plain arrays."""
