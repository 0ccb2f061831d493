"""Rows from any container, and targets encoded once."""
