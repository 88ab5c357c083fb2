"""People in a 2D lidar's scans: the tracker, and a cheap model of it for training."""
