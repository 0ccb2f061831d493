"""scikit-learn's functions and search classes, as views over the one engine."""
