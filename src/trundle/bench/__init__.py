"""Time the simulators and the learners, beside their peers."""
