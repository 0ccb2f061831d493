"""Read columns of text as categories, numbers or dates."""
