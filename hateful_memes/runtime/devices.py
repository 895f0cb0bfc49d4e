"""The device that models run on."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from hateful_memes.models.errors import UserError
from hateful_memes.runtime.launch import NAMED_DEVICE, asked_device, has_launcher
from hateful_memes.runtime.processes import launched

Device = str | int | torch.device


def checked_device(name: Device) -> torch.device:
    """A device that this machine has. A number is a GPU's, and -1 the CPU, as in Transformers."""
    present = ["cpu"]
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        present += [accelerator.type, *(f"{accelerator.type}:{n}" for n in range(torch.accelerator.device_count()))]
    with suppress(RuntimeError, TypeError):
        device = torch.device("cpu" if name == -1 else name)
        if device.type == "cpu" or str(device) in present:
            return torch.device("cpu") if device.type == "cpu" else device
    raise UserError(
        f"Expected a device that PyTorch finds on this machine ({', '.join(present)}), but found {str(name)!r}. "
        "Name one of those, or none."
    )


def current_device() -> torch.device:
    """The device that was asked for, or else the best that there is. Of several processes, each has its own."""
    if not (name := asked_device()):
        return launched().device
    device = checked_device(name)
    if not has_launcher():
        return device
    if device.index is not None or device.type != launched().device.type:
        raise UserError(
            f"Expected the device under a launcher to be cpu or {launched().device.type}, where each process takes its "
            f"own, but found {name}. To choose among GPUs, set CUDA_VISIBLE_DEVICES."
        )
    return launched().device


def chosen_device(name: Device | None) -> torch.device:
    return current_device() if name is None else checked_device(name)


@contextmanager
def on_device(name: Device | None) -> Iterator[None]:
    """Make this the `current_device` of this thread alone. None changes nothing."""
    before = NAMED_DEVICE.set(NAMED_DEVICE.get() if name is None else str(checked_device(name)))
    try:
        device = current_device()
        with torch.accelerator.device_index(None if device.type == "cpu" else device.index):
            yield
    finally:
        NAMED_DEVICE.reset(before)
