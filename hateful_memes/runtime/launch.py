"""What the environment says about this process. It is read without importing torch."""

import os

DEVICE_VARIABLE = "HATEFUL_MEMES_DEVICE"


def is_one_of_several() -> bool:
    """Whether `torchrun` or `accelerate launch` has started this process beside others."""
    return "LOCAL_RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def processes_on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
