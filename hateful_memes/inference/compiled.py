"""Fusion's image tower, compiled by OpenVINO for jobs that are long enough to repay it."""

import sys
import warnings
from collections.abc import Callable
from copy import deepcopy
from threading import Lock
from typing import Any

import torch
from torch import Tensor, nn

from hateful_memes.hardware import has_avx2
from hateful_memes.library_messages import quiet_transformers
from hateful_memes.models.towers import ImageTower
from hateful_memes.models.views import FRAMES_PER_BATCH

Embed = Callable[[Tensor], Tensor]

ARCHITECTURES = ("siglip_vision_model", "clip_vision_model")  # Those that the tests compile.
FEWEST_WEIGHTS = 10_000_000  # A smaller tower never repays the seconds that compiling takes.


def can_compile(encoder: nn.Module, device: torch.device) -> bool:
    if not isinstance(encoder, ImageTower) or not has_avx2(device):
        return False
    network: Any = encoder.encoder
    return network.config.model_type in ARCHITECTURES and network.num_parameters() >= FEWEST_WEIGHTS


def pictures_that_repay(bf16: bool) -> int:
    """About how many pictures save as much time as compiling costs. Torch is further behind in bf16."""
    return 32 if bf16 else 128


def twin_of(encoder: nn.Module) -> nn.Module:
    """A copy that shares the weights, so that changing the layers of one leaves the other as it is."""
    return deepcopy(encoder, {id(tensor): tensor for tensor in (*encoder.parameters(), *encoder.buffers())}).eval()


class CompiledTower:
    """Embeds as the tower does, and compiles it at the first call. Nothing is stored: the weights are the tower's."""

    def __init__(self, tower: nn.Module, bf16: bool) -> None:
        self.tower, self.bf16, self.request, self.lock = twin_of(tower), bf16, None, Lock()

    def __call__(self, pixel_values: Tensor) -> Tensor:
        with self.lock:
            request = self.request = self.request or self._compile(pixel_values[:1])
            return torch.from_numpy(request.infer(pixel_values.contiguous().numpy())[0])

    def _compile(self, example: Tensor) -> Any:
        # On import OpenVINO reports to an analytics service, unless it finds this package missing.
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
        import openvino

        with torch.no_grad(), torch.autocast("cpu", enabled=False), warnings.catch_warnings(), quiet_transformers():
            warnings.simplefilter("ignore")
            traced = torch.jit.trace(self.tower, example, check_trace=False)
            graph = openvino.convert_model(traced, example_input=example, input=[[-1, *example.shape[1:]]])
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if self.bf16 else "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,  # Several processes would all take the first cores.
        }
        return openvino.compile_model(graph, "CPU", options).create_infer_request()


class OnceBusy:
    """Embeds with `first` until the work has proved long, and then with `later`. A single meme never starts that."""

    def __init__(self, first: Embed, later: Embed, pictures: int) -> None:
        self.embed, self.later, self.left = first, later, pictures

    def __call__(self, pixel_values: Tensor) -> Tensor:
        if len(pixel_values) >= FRAMES_PER_BATCH:
            self.left -= len(pixel_values)
        if self.left < 0:
            self.embed = self.later  # This frees the first one's copy of the weights.
        return self.embed(pixel_values)
