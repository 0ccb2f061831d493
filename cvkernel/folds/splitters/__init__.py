"""scikit-learn's splitter classes."""
