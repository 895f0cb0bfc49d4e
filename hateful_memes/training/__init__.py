"""The Accelerate training loop and what it needs."""
