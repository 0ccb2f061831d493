"""A run's stored predictions and fold models, as plain values."""
