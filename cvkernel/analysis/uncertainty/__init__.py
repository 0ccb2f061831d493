"""Intervals for a score, and for new rows' predictions."""
