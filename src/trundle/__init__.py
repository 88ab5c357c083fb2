"""Train a driving policy for a small ground robot on a laptop in minutes."""
