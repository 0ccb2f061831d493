"""Exact ways to answer several fits together, and the matcher that picks among them."""
