"""Metrics, intervals, comparisons, checks of the data and the design audit."""
