"""`CVResult`, and the public functions that return one."""
