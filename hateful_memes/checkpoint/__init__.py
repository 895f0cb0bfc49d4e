"""Opening and writing a checkpoint folder, its card and the record of its run."""
