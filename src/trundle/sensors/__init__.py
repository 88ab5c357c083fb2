"""What a robot measures, and how wrongly."""
