"""A checkpoint's model as ONNX graphs: one for the pictures, and one for all the rest."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import opset18
from torch import Tensor, nn

from hateful_memes.checkpoint.folder import Checkpoint
from hateful_memes.models.memory import MEMORY_FILE
from hateful_memes.models.modeling_base import embed_images, memories
from hateful_memes.models.onnx_files import IMAGE_GRAPH, MODEL_GRAPH
from hateful_memes.models.tensor_files import write_tensors

TRACED_BATCH = 2  # The tracer takes a size of 1 for a constant.


class _Pictures(nn.Module):
    """`[batch, height, width, 3]` bytes to `[batch, width]`."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.model, self.processor = checkpoint.model, checkpoint.processor

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return embed_images(self.model, self.processor.normalise(inputs["pixels"].permute(0, 3, 1, 2)))


class _Views(nn.Module):
    """Views to `[batch, labels]` probabilities. The memory is among the inputs, so that no graph holds a meme."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.model = checkpoint.model

    def memory_inputs(self) -> dict[str, Tensor]:
        named = memories(self.model).items()
        return {f"{name}.{key}": column.contiguous() for name, each in named for key, column in each.columns.items()}

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        inputs, kept = dict(inputs), {memory: memory.columns for memory in memories(self.model).values()}
        for name, memory in memories(self.model).items():
            memory.columns = {key: inputs.pop(f"{name}.{key}") for key in memory.columns}
        try:
            return self.model(**inputs).logits.sigmoid()
        finally:
            for memory, columns in kept.items():
                memory.columns = columns


@torch.no_grad()
def write_graphs(checkpoint: Checkpoint, folder: Path) -> None:
    """Write the graphs, and the columns of the memory if there is one."""
    processor, batch = checkpoint.processor, {0: "batch"}
    inputs = processor.pad(processor.windows("a few words to trace", "")[:1] * TRACED_BATCH)
    free = {name: batch | {1: "sentence_length" if name == "sentence_ids" else "length"} for name in inputs}
    if processor.pad_to_window:
        free |= {name: batch for name in inputs if name != "sentence_ids"}
    if processor.image_size:
        pixels = {"pixels": torch.zeros(TRACED_BATCH, *processor.image_size, 3, dtype=torch.uint8)}
        _write(pictures := _Pictures(checkpoint), pixels, {"pixels": batch}, "image_embeds", folder / IMAGE_GRAPH)
        inputs["image_embeds"], free["image_embeds"] = pictures(pixels), batch
    views = _Views(checkpoint)
    _write(views, inputs | views.memory_inputs(), free, "probabilities", folder / MODEL_GRAPH)
    write_tensors(folder / MEMORY_FILE, views.memory_inputs())


def _write(module: nn.Module, inputs: dict[str, Tensor], free: dict[str, Any], output: str, file: Path) -> None:
    """`free` names the axes of each input that may have any size."""
    with _quiet_exporter(), _readable_cudnn_flags():
        program: Any = torch.onnx.export(
            module.eval(),
            kwargs={"inputs": inputs},
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes={"inputs": {name: free.get(name) for name in inputs}},
            opset_version=opset18.version,
            custom_translation_table={torch.ops.aten.sort.stable: _stable_sort},
            verbose=False,
        )
    ClearMetadataAndDocStringPass()(program.model)  # Each node has a stack trace, with this machine's paths.
    program.save(file)  # Weights that come near protobuf's limit of 2 GB go to a file beside it.


def _stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """The exporter lacks this. ONNX's TopK keeps equal values in their order."""
    axis: Any = opset18.Constant(value_ints=[dim])
    size = opset18.Gather(opset18.Shape(values), axis)
    return opset18.TopK(values, size, axis=dim, largest=descending)


@contextmanager
def _readable_cudnn_flags() -> Iterator[None]:
    """The tracer reads cuDNN's older `allow_tf32`, which raises once `Trainer` has set `fp32_precision` against it."""
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    try:
        cudnn.allow_tf32  # noqa: B018
    except RuntimeError:
        cudnn.allow_tf32 = True  # Tracing computes nothing.
    try:
        yield
    finally:
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Its remarks are about its own workings. Whether it succeeded is measured afterwards."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
