"""Solve every fold and candidate from statistics that one pass over the data gives."""
