"""The verbs of the `trundle` command."""
