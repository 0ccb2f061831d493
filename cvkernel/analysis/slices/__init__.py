"""Scores by slice, and by subject."""
