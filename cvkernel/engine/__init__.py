"""`evaluate`: check the inputs, schedule the fits, and gather their predictions."""
