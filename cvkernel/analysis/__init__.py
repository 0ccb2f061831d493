"""Functions of a record: the summary, intervals, comparisons, blends and thresholds."""
