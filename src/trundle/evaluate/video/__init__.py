"""Episodes and frames, in a window or a file."""
