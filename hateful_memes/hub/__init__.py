"""The Hugging Face Hub: cards, data set export and upload."""
