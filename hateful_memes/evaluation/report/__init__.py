"""The report that compares systems."""
