"""Folds that go forward in time."""
