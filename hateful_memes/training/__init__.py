"""Training: one loop, and what each system needs trained first."""
