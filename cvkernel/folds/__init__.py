"""Fold plans, the functions that make them, and the splitter classes."""
