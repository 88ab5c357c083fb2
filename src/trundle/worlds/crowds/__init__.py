"""People who walk about among a robot, for every task."""
