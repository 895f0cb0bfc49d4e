"""How this process was started, and which device was asked for. It is read without importing torch."""

import os
from contextvars import ContextVar

DEVICE_VARIABLE = "HATEFUL_MEMES_DEVICE"
NAMED_DEVICE: ContextVar[str | None] = ContextVar("device", default=None)  # Each thread has its own.


def asked_device() -> str | None:
    return NAMED_DEVICE.get() or os.environ.get(DEVICE_VARIABLE)


def has_launcher() -> bool:
    """Whether `torchrun` or `accelerate launch` has started this process as a rank, be it the only one."""
    return "LOCAL_RANK" in os.environ


def is_one_of_several() -> bool:
    return has_launcher() and os.environ.get("WORLD_SIZE", "1") != "1"


def processes_on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
