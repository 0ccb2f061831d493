"""Intervals, tests, the bootstrap and the audit, on plain arrays."""
