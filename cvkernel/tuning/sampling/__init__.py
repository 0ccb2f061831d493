"""Searches whose candidates Optuna draws."""
