"""Pipelines and target transformers, as steps in front of a learner."""
