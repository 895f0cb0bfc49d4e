"""How this process was started, and which device was asked for. It is read without importing torch."""

import os

DEVICE_VARIABLE = "HATEFUL_MEMES_DEVICE"


def asked_device() -> str | None:
    return os.environ.get(DEVICE_VARIABLE)


def has_launcher() -> bool:
    """Whether `torchrun` or `accelerate launch` has started this process as a rank, be it the only one."""
    return "LOCAL_RANK" in os.environ


def is_one_of_several() -> bool:
    return has_launcher() and os.environ.get("WORLD_SIZE", "1") != "1"


def processes_on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
