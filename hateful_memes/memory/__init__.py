"""Adding memes to a model's memory, and removing them."""
