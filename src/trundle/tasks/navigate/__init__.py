"""Reach a goal with a lidar: among shapes, in a building, or under the BARN benchmark's rules."""
