"""A front camera on a road, rendered on the CPU."""
