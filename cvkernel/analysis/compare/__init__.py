"""Whether runs differ, and how they rank."""
