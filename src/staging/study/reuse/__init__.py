"""Putting a finished run to use: prediction, validation on another cohort, and questions about it."""
