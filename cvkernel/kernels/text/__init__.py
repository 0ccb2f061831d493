"""Find and count the terms of documents."""
