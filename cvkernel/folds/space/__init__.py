"""Folds in space."""
