"""Runs commands in child processes that kill themselves with SIGKILL at a chosen call.

It reads `[[arguments, function, nth call], ...]` from standard input and prints the exit statuses. Each child is a
fork, so that the libraries are imported once.
"""

import json
import os
import pkgutil
import signal
import sys
from itertools import count

import hateful_memes.inference.loading
import hateful_memes.workflows.benchmark  # noqa: F401
from hateful_memes.cli.main import main


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def at_call(function, nth, mishap):
    owner, _, name = function.rpartition(".")
    owner, calls = pkgutil.resolve_name(owner), count(1)
    original = getattr(owner, name)

    def counted(*args, **kwargs):
        if next(calls) == nth:
            mishap()
        return original(*args, **kwargs)

    setattr(owner, name, counted)


if __name__ == "__main__":
    statuses = []
    for arguments, function, nth in json.load(sys.stdin):
        if not (child := os.fork()):
            try:
                at_call(function, nth, die)
                main(arguments)
            finally:
                os._exit(1)
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    print(json.dumps(statuses))
