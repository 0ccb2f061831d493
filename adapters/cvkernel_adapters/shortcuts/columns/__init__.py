"""Shortcuts for encoders, imputers and scalers."""
