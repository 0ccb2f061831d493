"""Shortcuts for text vectorisers."""
