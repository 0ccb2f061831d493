"""Shuffle rows, assign them to folds, and list each fold's rows."""
