"""Give the estimators inside scikit-learn's wrappers their shortcuts."""
