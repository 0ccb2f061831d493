"""Grow scikit-learn's decision trees, node for node, on columns that were ranked once."""
