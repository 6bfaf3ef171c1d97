"""Whole studies: training, what a run writes, and putting a finished run to use."""
