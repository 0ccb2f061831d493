"""Shortcuts for support vector machines."""
