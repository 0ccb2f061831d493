"""Metrics of labels, scores and probabilities."""
