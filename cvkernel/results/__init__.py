"""`CVResult`, its summary and storage, and what is computed from stored predictions."""
