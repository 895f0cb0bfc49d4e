"""Sharing work among the processes of `accelerate launch`. With one process, all of this is a plain call."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object, parse_flag_from_env
from tqdm import tqdm

from hateful_memes.models.errors import UserError

T = TypeVar("T")
R = TypeVar("R")

# How long the others wait while one process downloads, hashes or fits. NCCL's own limit is ten minutes.
PATIENCE = timedelta(days=1)


def launched() -> PartialState:
    """This process's device and rank. Accelerate joins CPU processes only when it is told that they are such."""
    cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()
    return PartialState(cpu=cpu, timeout=PATIENCE)


def is_main() -> bool:
    return launched().is_main_process


def on_main(work: Callable[[], R]) -> R:
    """Run `work` in the main process. Every process gets its result or its error, so that all stop together."""
    if launched().num_processes == 1:
        return work()
    return _unwrap(broadcast_object_list([_attempt(work) if is_main() else None])[0])


def enter_on_main(stack: ExitStack, context: Callable[[], AbstractContextManager[R]]) -> R:
    """Enter a context, such as a lock, in the main process alone."""
    return on_main(lambda: stack.enter_context(context()))


def sharded(work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R]:
    """`work(items)`, one result per item, with each process doing its share. All get every result, in order."""
    state = launched()
    if state.num_processes == 1:
        return list(work(items))
    share = items[state.process_index :: state.num_processes]
    results: list[Any] = [None] * len(items)
    for rank, outcome in enumerate(gather_object([_attempt(lambda: work(share) if share else [])])):
        results[rank :: state.num_processes] = _unwrap(outcome)
    return results


def progress(description: str, total: int | None, unit: str = "meme", **options: Any) -> tqdm:
    """A progress bar on standard error, in the main process only. In a log file it is updated twice a minute."""
    bar = tqdm(desc=description, total=total, unit=unit, disable=not is_main(), leave=False, delay=1, **options)
    if not bar.disable and not bar.fp.isatty():
        bar.mininterval = bar.maxinterval = bar.delay = 30
    return bar


def _attempt(work: Callable[[], R]) -> R | Exception:
    try:
        return work()
    except (UserError, OSError) as error:
        return error


def _unwrap(outcome: Any) -> Any:
    if isinstance(outcome, UserError | OSError):
        raise outcome
    return outcome
