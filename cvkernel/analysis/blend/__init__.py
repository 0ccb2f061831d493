"""One record from several."""
