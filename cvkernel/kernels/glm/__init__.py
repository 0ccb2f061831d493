"""Fit many generalised linear models by L-BFGS, with passes over `X` that they share.

No bit of a fit depends on the other fits, on the threads, or on a target outside its own rows.
"""
