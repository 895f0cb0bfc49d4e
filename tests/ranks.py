"""Runs several commands in each of two launched processes, and records what each process returned."""

import json
import os
import sys
from pathlib import Path

from accelerate import PartialState

from hateful_memes.cli.main import main
from hateful_memes.training import batches

if __name__ == "__main__":
    if os.environ["RANK"] == "1":  # The two then take a step in different numbers of parts.
        batches.PADDING_PER_PART = 0
    jobs = Path(sys.argv[1])
    statuses = [main(arguments) for arguments in json.loads(jobs.read_text())]
    state = PartialState()
    jobs.with_name(f"rank{state.process_index}.json").write_text(json.dumps([state.num_processes, statuses]))
