"""Fusion's image tower, compiled by OpenVINO for jobs that are long enough to repay it."""

import sys
import warnings
from copy import copy
from functools import partial
from threading import Lock
from typing import Any

import torch
from torch import Tensor, nn

from hateful_memes.features.fast_paths import Function, checked
from hateful_memes.models.fusion_towers import ImageTower
from hateful_memes.models.views import FRAMES_PER_BATCH
from hateful_memes.runtime.hardware import has_avx2
from hateful_memes.runtime.messages import quiet_transformers

ARCHITECTURES = ("siglip_vision_model", "clip_vision_model")  # Those that the tests compile.
FEWEST_WEIGHTS = 10_000_000  # A smaller tower never repays the seconds that compiling takes.
CHECKED_PICTURES = 2

_ONE_AT_A_TIME = Lock()


def can_compile(encoder: nn.Module, device: torch.device) -> bool:
    if not isinstance(encoder, ImageTower) or not has_avx2(device):
        return False
    network: Any = encoder.encoder
    return network.config.model_type in ARCHITECTURES and network.num_parameters() >= FEWEST_WEIGHTS


def pictures_that_repay(bf16: bool) -> int:
    """About how many pictures save as much time as compiling costs. Torch is further behind in bf16."""
    return 64 if bf16 else 128


class CompiledTower:
    """Embeds as the tower does: in PyTorch at first, and compiled once full batches have brought over `after` pictures.

    One meme is never a full batch, so its scores never wait. Compiling takes seconds, and nothing is written to disk.
    """

    def __init__(self, tower: nn.Module, bf16: bool, after: float) -> None:
        self.plain, self.bf16, self.left = tower.forward, bf16, after
        self.tower = copy(tower)  # The same layers, for tracing without any `forward` that is set on the tower.
        vars(self.tower).pop("forward", None)
        self.compiled: Function | None = None

    def __call__(self, pixel_values: Tensor) -> Tensor:
        if len(pixel_values) >= FRAMES_PER_BATCH:
            self.left -= len(pixel_values)
        if self.left >= 0 or pixel_values.requires_grad or not pixel_values.is_cpu:
            return self.plain(pixel_values)
        with _ONE_AT_A_TIME:
            if self.compiled is None:
                build, dtype = partial(self._compile, pixel_values[:1]), torch.bfloat16 if self.bf16 else torch.float32
                self.compiled = checked("OpenVINO", build, self.plain, pixel_values[:CHECKED_PICTURES], dtype)
            return self.compiled(pixel_values)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"compiled": None}

    def _compile(self, example: Tensor) -> Function:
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
        request = openvino.compile_model(graph, "CPU", options).create_infer_request()
        return lambda pixel_values: torch.from_numpy(request.infer(pixel_values.contiguous().numpy())[0])
