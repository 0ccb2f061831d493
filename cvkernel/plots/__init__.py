"""Figures from plain arrays. Each function takes and returns a matplotlib `Axes`."""
