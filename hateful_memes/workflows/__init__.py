"""What the commands do, from data to a result: train, benchmark, evaluate and the rest."""
