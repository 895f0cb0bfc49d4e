"""Runs several commands in each launched process, and records how each of them ended there.

The file that it is given holds `{name: [arguments, mishap]}`. A mishap is None, or `[kind, rank, function, nth call]`.
"""

import io
import json
import os
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from datetime import timedelta
from pathlib import Path

from killer import at_call, die
from nodes import NO_DROPOUT
from torch import distributed, nn

from hateful_memes import starter
from hateful_memes.cli.main import main
from hateful_memes.starter import assembly
from hateful_memes.training import batches

RANK = int(os.environ["RANK"])


def crash():
    raise ZeroDivisionError("an error that nothing expects")


def limit_steps_to(seconds):
    """The time limit of the group that exchanges gradients, which on GPUs is NCCL's."""
    distributed.group.WORLD.set_timeout(timedelta(seconds=seconds))


if __name__ == "__main__":
    nn.Dropout.p = NO_DROPOUT
    starter.PARTS, assembly.snapshot_download = Path("parts"), lambda name, **_: name
    if RANK == 1:  # It then takes a step in more parts than the others do.
        batches.PADDING_PER_PART = 0
    jobs, outcomes = Path(sys.argv[1]), {}
    for name, (arguments, mishap) in json.loads(jobs.read_text()).items():
        kind, rank, *call = mishap or [None, None]
        if rank == RANK:
            at_call(*call, {"killed": die, "crashes": crash, "slow": lambda: time.sleep(2)}[kind])
        if distributed.is_initialized():
            limit_steps_to(0.5 if kind == "slow" else 600)
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            status = main(arguments)
        outcomes[name] = [distributed.get_world_size(), status, out.getvalue(), err.getvalue()]
        jobs.with_suffix(f".rank{RANK}").write_text(json.dumps(outcomes))
    sys.exit(status)
