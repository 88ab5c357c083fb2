"""`waypoints` on any course: the policy lays the points one at a time, from the start toward the goal."""
