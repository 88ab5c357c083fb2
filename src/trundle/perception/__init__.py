"""Training the lane task's perception network."""
