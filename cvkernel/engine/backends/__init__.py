"""Where a fit runs, and on how many threads."""
