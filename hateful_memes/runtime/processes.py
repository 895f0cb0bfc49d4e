"""Sharing work among the processes of `torchrun` or `accelerate launch`. With one process, all of this is a plain call.

Every process must make the same calls in the same order. Only the main one may touch the output folder, since the
others may be on other machines. What is sent is pickled, so its tensors must be on the CPU.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from torch import distributed
from tqdm import tqdm

from hateful_memes.models.errors import UserError
from hateful_memes.runtime.launch import asked_device, has_launcher

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = timedelta(days=1)  # How long the others wait while one process downloads, hashes or fits.


def launched() -> PartialState:
    """This process's rank. Accelerate joins CPU processes only when it is told that they are such."""
    cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()
    if has_launcher():  # Processes cannot be joined on a Mac's GPU.
        cpu = cpu or asked_device() == "cpu" or torch.backends.mps.is_available()
    return PartialState(cpu=cpu)


def is_main() -> bool:
    return launched().is_main_process


def on_main(work: Callable[[], R]) -> R:
    """Run `work` in the main process. Every process gets its result or its error, so that all stop together."""
    if launched().num_processes == 1:
        return work()
    outcome = [_attempt(work) if is_main() else None]
    with _connection() as group:
        distributed.broadcast_object_list(outcome, src=0, group=group)
    return _unwrap(outcome[0])


def enter_on_main(stack: ExitStack, context: Callable[[], AbstractContextManager[R]]) -> R:
    """Enter a context, such as a lock, in the main process alone."""
    return on_main(lambda: stack.enter_context(context()))


def on_each(work: Callable[[], R]) -> list[R]:
    """Run `work` in every process. Each waits for all, and gets their results or the first of their errors."""
    if launched().num_processes == 1:
        return [work()]
    own = _attempt(work)
    outcomes: list[Any] = [None] * launched().num_processes
    with _connection() as group:
        distributed.all_gather_object(outcomes, own, group=group)
    return list(map(_unwrap, outcomes))


def sharded(work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R]:
    """`work(items)`, one result per item, with each process doing its share. All get every result, in order."""
    state = launched()
    share = items[state.process_index :: state.num_processes]
    results: list[Any] = [None] * len(items)
    for rank, part in enumerate(on_each(lambda: work(share) if share else [])):
        results[rank :: state.num_processes] = part
    return results


def require_same(facts: Callable[[], Mapping[str, Any]]) -> None:
    """Refuse to go on unless every process finds the same facts, which are JSON by name. One process finds none."""
    if launched().num_processes == 1:
        return
    main, *others = on_each(lambda: {name: _digest(value) for name, value in facts().items()})
    for rank, own in enumerate(others, 1):
        if name := next((name for name in main | own if main.get(name) != own.get(name)), None):
            raise UserError(
                f"Expected the same {name} in every process, but process {rank} differs from process 0. Give each "
                "machine the same command, data, models and packages, and the same kind of hardware."
            )


def progress(description: str, total: int | None, unit: str = "meme", **options: Any) -> tqdm:
    """A progress bar on standard error, in the main process only. In a log file it is updated twice a minute."""
    bar = tqdm(desc=description, total=total, unit=unit, disable=not is_main(), leave=False, delay=1, **options)
    if not bar.disable and not bar.fp.isatty():
        bar.mininterval = bar.maxinterval = bar.delay = 30
    return bar


@cache
def _waiting_group() -> Any:
    """Objects and long waits go through gloo, which sleeps on a socket and wakes when the other end has died.

    NCCL would keep a GPU busy meanwhile. The main group carries only training steps, and keeps its short time limit.
    """
    distributed.new_group(backend="gloo")  # This gives up on a process that never arrives after half an hour.
    return distributed.new_group(backend="gloo", timeout=PATIENCE)


@contextmanager
def _connection() -> Iterator[Any]:
    try:
        yield _waiting_group()
    except RuntimeError as error:
        raise ConnectionError(
            f"Another process has stopped or cannot be reached, and its own output may say why. ({error})"
        ) from error


def _digest(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, default=str).encode()).digest()


def _attempt(work: Callable[[], R]) -> R | Exception:
    """Any other error ends this process, and with it the others' wait."""
    try:
        return work()
    except (UserError, OSError) as error:
        return error


def _unwrap(outcome: Any) -> Any:
    if isinstance(outcome, UserError | OSError):
        raise outcome
    return outcome
