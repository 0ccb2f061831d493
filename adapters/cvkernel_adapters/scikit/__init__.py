"""The adapter for scikit-learn estimators, and for anything else with their methods."""
