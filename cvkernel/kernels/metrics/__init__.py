"""Counts, losses and ranks over segments of rows, and resamples of them."""
