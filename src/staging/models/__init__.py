"""Fitting models. What comes out is plain arrays, which predict with NumPy alone."""
