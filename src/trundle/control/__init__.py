"""Classical controllers that the tasks share."""
