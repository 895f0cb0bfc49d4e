"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, broadcast
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy
from torch.utils.data import DataLoader

from hateful_memes.evaluation.scores import score_tasks
from hateful_memes.features.digests import tensors_digest
from hateful_memes.models.errors import UserError
from hateful_memes.models.labels import Task
from hateful_memes.models.modeling_base import label_loss
from hateful_memes.runtime.devices import current_device
from hateful_memes.runtime.hardware import fast_math
from hateful_memes.runtime.processes import on_main, progress, require_same
from hateful_memes.training.batch_norm import WholeBatchNorm, uses_batch_statistics
from hateful_memes.training.batches import parts_of, share_of, shuffled_batches
from hateful_memes.training.cpu_steps import cheaper_steps
from hateful_memes.training.optimiser import (
    build_optimiser,
    freeze_lower_layers,
    set_learning_rate,
    start_at_priors,
    suited_to,
)
from hateful_memes.training.recipes import Recipe
from hateful_memes.training.state import State, changing_weights, optimiser_tensors, restore_optimiser
from hateful_memes.training.tracking import Report

log = logging.getLogger(__name__)

STEPS_PER_CHECK = 25  # Reading the loss makes a GPU wait, so it is read only this often.


@dataclass
class Stage:
    """One model to train. It maps `inputs(indices)` to an output with `logits`, to be fitted to `targets[indices]`.

    `lengths` are the memes' numbers of tokens, or 1 for a picture alone. `validate` gives the model's probabilities for
    the memes of `validation_gold`. `on_best` is told of each best epoch, with those probabilities and the history so
    far, and `report` of every epoch. `workers` is the number of processes that prepare inputs. A target is NaN where
    a meme is not labelled for its task.
    """

    name: str
    model: nn.Module
    tasks: Sequence[Task]
    inputs: Callable[[list[int]], dict[str, Tensor]]
    lengths: Sequence[int]
    targets: np.ndarray
    validate: Callable[[], np.ndarray]
    validation_gold: np.ndarray
    on_best: Callable[[np.ndarray, list[dict[str, Any]]], None] | None = None
    report: Report | None = None
    workers: int = 0


def fit(stage: Stage, recipe: Recipe, seed: int, state_file: Path) -> list[dict[str, Any]]:
    """Train the stage's model, leave it with its best epoch's weights, and return a record of each epoch.

    It goes on from `state_file`. Every epoch has its own seed, so a resumed run ends as an unbroken one does.
    """
    state = on_main(lambda: State.load(state_file))
    # All arrive here, however long their downloads took, before the steps and their short time limit begin.
    require_same(lambda: {f"weights to start {stage.name} from": tensors_digest(stage.model.state_dict().values())})
    if not state.finished:
        _train(stage, suited_to(stage.model, recipe), seed, state, state_file)
    stage.model.load_state_dict(state.best, strict=False)
    stage.model.requires_grad_(False).eval()
    return state.history


def _train(stage: Stage, recipe: Recipe, seed: int, state: State, state_file: Path) -> None:
    # A forward pass then waits for no other process, so each may take a step in its own number of parts.
    unbuffered = DistributedDataParallelKwargs(broadcast_buffers=False)
    accelerator = Accelerator(device_placement=False, kwargs_handlers=[unbuffered])  # Its device is set once for all.
    accelerator.sync_gradients = True  # All share this, and an interrupted `Trainer` may have left every step skipped.
    model = stage.model
    freeze_lower_layers(model, recipe.frozen_share)
    if recipe.start_at_priors:
        start_at_priors(model, stage.targets)
    optimiser = build_optimiser(model.to(current_device()), recipe)
    if state.history:
        log.info("%s: resuming after epoch %d", stage.name, len(state.history))
        model.load_state_dict(state.latest, strict=False)
        restore_optimiser(optimiser, state.optimiser)
    wrapped, optimiser = accelerator.prepare(model, optimiser)
    epochs = recipe.epochs_for(len(stage.targets))
    while not state.finished:
        epoch = len(state.history)
        record = _run_epoch(stage, recipe, accelerator, wrapped, optimiser, seed, epoch, epochs)
        for buffer in model.buffers():  # Training may have changed them differently in each process.
            broadcast(buffer)
        model.eval()
        scores = stage.validate()
        state.history.append(record | on_main(partial(_validation_figures, stage, scores)))
        _log_epoch(stage.name, state.history[-1], epochs)
        if stage.report:
            stage.report(stage.name, state.history[-1])
        best = best_epoch(state.history, recipe)
        state.finished = epoch + 1 >= epochs or epoch - best >= recipe.patience
        if best == epoch:
            state.best = changing_weights(model)
            if stage.on_best:
                stage.on_best(scores, state.history)
        state.latest = {} if state.finished else changing_weights(model)
        state.optimiser = {} if state.finished else optimiser_tensors(optimiser)
        on_main(lambda: state.save(state_file))
        state.latest, state.optimiser = {}, {}
    accelerator.unwrap_model(wrapped, keep_fp32_wrapper=False)
    accelerator.free_memory()


def _run_epoch(
    stage: Stage,
    recipe: Recipe,
    accelerator: Accelerator,
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    seed: int,
    epoch: int,
    epochs: int,
) -> dict[str, Any]:
    device, rank, processes = current_device(), accelerator.process_index, accelerator.num_processes
    rng = np.random.default_rng([seed, epoch])
    batches = shuffled_batches(stage.lengths, recipe.batch_size, rng)
    shares, weights = zip(*(share_of(batch, rank, processes) for batch in batches), strict=True)
    model.train()
    in_step = processes > 1 and uses_batch_statistics(model)  # All then make the same one pass in each step.
    steps = _Batches(stage, [[share] if in_step else parts_of(share, stage.lengths, device) for share in shares])
    loader: DataLoader = DataLoader(steps, batch_size=None, num_workers=stage.workers, pin_memory=device.type == "cuda")
    torch.manual_seed(int(rng.integers(2**62)) + rank)
    total, started = torch.zeros((), device=device), time.perf_counter()
    with progress(f"{stage.name}, epoch {epoch + 1}", len(stage.targets)) as bar, cheaper_steps(stage.model, device):
        for step, parts in enumerate(loader):
            set_learning_rate(optimiser, recipe, epoch * len(batches) + step, epochs * len(batches))
            for number, (inputs, targets) in enumerate(parts, 1):
                with accelerator.no_sync(model) if number < len(parts) else nullcontext():
                    with WholeBatchNorm(counts=weights[step] > 0) if in_step else nullcontext():
                        loss = _loss(model, inputs, targets, device)
                    loss = loss * (weights[step] * len(targets) / len(shares[step]))
                    accelerator.backward(loss)
                total += loss.detach()
            if recipe.max_grad_norm:
                accelerator.clip_grad_norm_(model.parameters(), recipe.max_grad_norm)
            optimiser.step()
            optimiser.zero_grad()
            bar.update(len(batches[step]))
            if (step + 1) % STEPS_PER_CHECK == 0 or step + 1 == len(batches):
                mean_loss = accelerator.reduce(total, "mean").item() / (step + 1)
                _require_finite(stage.name, mean_loss)
                bar.set_postfix(loss=f"{mean_loss:.4f}", refresh=False)
    speed = len(stage.targets) / (time.perf_counter() - started)
    return {"epoch": epoch + 1, "train_loss": mean_loss, "memes_per_second": speed}


def _loss(model: nn.Module, inputs: dict[str, Tensor], targets: Tensor, device: torch.device) -> Tensor:
    non_blocking = device.type == "cuda"  # On MPS, such a copy of a temporary tensor can be corrupted.
    with fast_math(device):
        logits = model(**{name: value.to(device, non_blocking=non_blocking) for name, value in inputs.items()}).logits
    return label_loss(logits, targets.to(device, non_blocking=non_blocking))


class _Batches(torch.utils.data.Dataset):
    """Each step's inputs and targets. Long texts come in several parts, which bounds the memory that a step needs."""

    def __init__(self, stage: Stage, batches: Sequence[list[list[int]]]) -> None:
        self.inputs, self.targets, self.batches = stage.inputs, torch.from_numpy(stage.targets), batches

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, step: int) -> list[tuple[dict[str, Tensor], Tensor]]:
        return [(self.inputs(part), self.targets[part]) for part in self.batches[step]]


def _validation_figures(stage: Stage, scores: np.ndarray) -> dict[str, Any]:
    _require_finite(stage.name, float(scores.sum()))
    figures = score_tasks(stage.tasks, scores, stage.validation_gold).values()
    defined = [task["macro_roc_auc"] for task in figures if task["macro_roc_auc"] is not None]
    known = np.isfinite(gold := stage.validation_gold)
    return {
        "loss": binary_cross_entropy(torch.from_numpy(scores[known]), torch.from_numpy(gold[known])).item(),
        "macro_roc_auc": float(np.mean(defined)) if defined else None,
    }


def best_epoch(history: Sequence[dict[str, Any]], recipe: Recipe) -> int:
    """The index of the best epoch. The loss decides ties, and decides alone where ROC AUC is undefined."""
    by_auc = recipe.select_by == "macro_roc_auc"
    ranks = [((epoch["macro_roc_auc"] or 0) * by_auc, -epoch["loss"]) for epoch in history]
    return ranks.index(max(ranks))


def _require_finite(name: str, value: float) -> None:
    if not math.isfinite(value):
        raise UserError(f"Training {name} diverged: its loss is no longer a number. Try a lower --learning-rate.")


def _log_epoch(name: str, record: dict[str, Any], epochs: int) -> None:
    auc = "undefined" if record["macro_roc_auc"] is None else f"{record['macro_roc_auc']:.3f}"
    log.info(
        f"{name}, epoch {record['epoch']}/{epochs}: loss {record['train_loss']:.4f}; validation loss "
        f"{record['loss']:.4f}, macro ROC AUC {auc}; {record['memes_per_second']:.1f} memes/s"
    )
