"""Finished fits on disk, and their keys."""
