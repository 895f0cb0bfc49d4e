"""Scores, thresholds and reports. Nothing here imports torch."""
