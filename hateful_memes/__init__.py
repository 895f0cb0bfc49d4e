"""Detect hateful memes: whether a meme is hateful, whom it attacks and how."""

from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.2.0"

METRIC_PATH = str(Path(__file__).parent / "evaluation" / "task_auc")

# Each name loads on first use, so that importing the package does not import torch.
_HOMES = {
    "MemeCollator": "training.collator",
    "System": "systems.declaration",
    "UserError": "models.errors",
    "add_to_memory": "memory.edits",
    "list_memory": "memory.edits",
    "remove_from_memory": "memory.edits",
    "export_memory": "workflows.memory_copies",
    "benchmark": "workflows.benchmark",
    "calibrate": "workflows.calibrate",
    "ensemble": "workflows.ensemble",
    "explain": "explanations.explainer",
    "explanation_page": "explanations.explainer",
    "export": "workflows.export",
    "pipeline": "inference.loading",
    "push": "hub.upload",
    "register_model": "models.registry",
    "register_system": "systems.registry",
    "train": "workflows.train",
    "load_memes": "data.load",
    "score": "evaluation.score_files",
}

__all__ = ["METRIC_PATH", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
