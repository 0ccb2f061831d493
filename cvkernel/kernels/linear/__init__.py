"""Moments for least squares, and generalised linear models by L-BFGS in passes that they share.

No bit of a fit depends on the other fits, on the threads, or on a target outside its own rows.
"""
