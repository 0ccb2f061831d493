"""Whether some columns help a model."""
