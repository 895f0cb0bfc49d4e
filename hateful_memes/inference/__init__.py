"""Running a checkpoint: loading, batch prediction and explanations."""
