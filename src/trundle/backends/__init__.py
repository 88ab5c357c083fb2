"""Other people's simulators."""
