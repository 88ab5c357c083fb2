"""Read users' files into plain arrays."""
