"""The networks that the learners share."""
