"""The model at work on the store: scoring, grouping copies, learning from decisions and refitting."""
