"""Reach the estimators inside ensembles, searches and other wrappers."""
