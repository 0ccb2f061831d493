"""Fit many generalised linear models by L-BFGS, with passes over `X` that they share.

A fit's arithmetic depends on its own training rows alone, and not on the other fits or the threads.
"""
