"""Ranking and selection on plain arrays of training rows. Nothing here needs Lightning."""
