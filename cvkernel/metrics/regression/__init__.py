"""Metrics of values."""
