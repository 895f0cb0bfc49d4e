"""The commands. Each module imports its heavy libraries inside `run`, so that `--help` is instant."""
