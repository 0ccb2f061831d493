"""Shortcuts for scikit-learn's trees and their ensembles."""
