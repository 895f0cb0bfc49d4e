"""A stage's progress on disk, from which it resumes and by which it is trained only once."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import safe_open
from torch import Tensor, nn

from hateful_memes.models.memory import under
from hateful_memes.models.tensor_files import write_tensors


@dataclass
class State:
    """`history` has an entry per finished epoch. Once the stage is `finished`, only the `best` weights are kept."""

    history: list[dict[str, Any]] = field(default_factory=list)
    finished: bool = False
    best: dict[str, Tensor] = field(default_factory=dict)
    latest: dict[str, Tensor] = field(default_factory=dict)
    optimiser: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        parts = {"best": self.best, "latest": self.latest, "optimiser": self.optimiser}
        tensors = {f"{part}/{name}": tensor for part, values in parts.items() for name, tensor in values.items()}
        write_tensors(path, tensors, {"progress": json.dumps([self.history, self.finished])})

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.exists():
            return cls()
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            history, finished = json.loads(file.metadata()["progress"])
        return cls(history, finished, *(under(f"{part}/", tensors) for part in ("best", "latest", "optimiser")))


def changing_weights(model: nn.Module) -> dict[str, Tensor]:
    """A copy of all that training changes: the trainable parameters and the buffers."""
    frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
    return {name: _copy(tensor) for name, tensor in model.state_dict().items() if name not in frozen}


def optimiser_tensors(optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimiser.state_dict()["state"]
    return {f"{index}/{name}": _copy(value) for index, values in state.items() for name, value in values.items()}


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state = {int(index): under(f"{index}/", tensors) for index in {name.partition("/")[0] for name in tensors}}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
