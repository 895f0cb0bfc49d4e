"""From a checkpoint and some memes to predictions and their output file."""
