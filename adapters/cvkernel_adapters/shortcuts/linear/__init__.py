"""Shortcuts for linear models, naive Bayes and PCA."""
