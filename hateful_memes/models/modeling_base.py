"""What all of our models share: one `forward`, and saving and loading with their memory and code."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import torch
from huggingface_hub import snapshot_download
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from transformers import PreTrainedModel
from transformers.utils import ModelOutput, can_return_tuple

from .added import AddedMeme, AddedMemes, added_to
from .added_format_1 import added_rows
from .config import tasks_in
from .encoders import Frozen, Tokens
from .errors import UserError
from .hub_code import attach_code
from .hub_publishing import SafePush, pushing_safely
from .memory import ADDED_FILE, MEMORY_FILE, MEMORY_FILES, Memory, under
from .outdated import correct_folder
from .tensor_files import apply_umask, read_tensors, write_tensors

HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download", "proxies", "subfolder")


@dataclass
class MemeOutput(ModelOutput):
    """`sigmoid(logits)`, `[batch, labels]`, is each label's probability, in the order of `config.id2label`.

    A model with a memory adds `neighbours`, rows of that memory, and their `similarities`, both `[batch, k]`.
    `hidden_states`, if asked for, are the text encoder's embeddings and layers, each `[batch, length, width]`.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    neighbours: Tensor | None = None
    similarities: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


class MemeModel(SafePush, PreTrainedModel):
    """A subclass implements `classify`, and keeps its frozen image encoder, if any, in `image_encoder`."""

    _supports_sdpa = True
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False
    editable_memory = False  # Whether `memory add` and `memory remove` take it.
    needs_memory = True  # Whether a checkpoint that has a memory is unusable without it.

    def classify(self, tokens: Tokens, image_embeds: Any) -> MemeOutput:
        raise NotImplementedError

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        pixel_values: Tensor | None = None,
        image_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        **more: Any,
    ) -> MemeOutput:
        """Score what the processor returns. `image_embeds`, from `embed_images`, may stand in for `pixel_values`.

        `more`, such as `output_hidden_states=True`, reaches `classify` among the tokens. `Trainer` passes on only the
        inputs that a `forward` names.
        """
        if self.training:
            self._require_trainable(has_loss=labels is not None)
        if image_embeds is None and image_encoders(self):
            if pixel_values is None:
                raise UserError(f"A {self.config.system} model needs pictures. Pass images= to its processor.")
            image_embeds = embed_images(self, pixel_values)
        if attention_mask is None:
            attention_mask = torch.ones_like(input_ids)
        more = {"token_type_ids": token_type_ids, "output_hidden_states": self.config.output_hidden_states, **more}
        given = {name: value for name, value in more.items() if value is not None and value is not False}
        output = self.classify({"input_ids": input_ids, "attention_mask": attention_mask, **given}, image_embeds)
        if self.config.rescaling:
            slope, bias = output["logits"].new_tensor(self.config.rescaling, dtype=torch.float32)
            output["logits"] = output["logits"] * slope + bias
        loss = None if labels is None else label_loss(output["logits"], labels)
        return MemeOutput(loss=loss, **output)

    def _require_trainable(self, has_loss: bool) -> None:
        if has_loss and not any(weight.requires_grad for weight in self.parameters()):
            raise UserError(
                f"This {self.config.system} model has no weights that train. To teach it more memes, run "
                "`hateful-memes train DATA --init-from MODEL`."
            )
        if any(map(len, memories(self).values())) or added_to(self):
            for name, module in self.named_modules():
                if isinstance(module, Frozen) and any(weight.requires_grad for weight in module.parameters()):
                    raise UserError(
                        f"Expected {name} to stay frozen, since the model's memory holds embeddings that would no "
                        "longer match, but it requires gradients. Call its requires_grad_(False)."
                    )

    def _replicate_for_data_parallel(self) -> NoReturn:
        """Its replicas would share one memory between devices, and Transformers' timm models fail in them."""
        raise UserError(
            f"A {self.config.system} model cannot run under DataParallel, which `Trainer` uses when one process sees "
            "several GPUs. Start the script with `torchrun --nproc-per-node gpu`, or set CUDA_VISIBLE_DEVICES=0."
        )

    @pushing_safely
    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        folder = Path(save_directory)
        if is_writer := self.should_save_on_this_rank(kwargs.get("is_main_process", True)):
            attach_code(self, folder)
            save_memories(self, folder / MEMORY_FILE)
        super().save_pretrained(save_directory, **kwargs)
        if is_writer:
            apply_umask(folder.glob("model*.safetensors"))
            correct_folder(folder)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike, *args: Any, **kwargs: Any) -> Any:
        name, wants_report = pretrained_model_name_or_path, kwargs.pop("output_loading_info", False)
        model, report = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        require_all_weights(name, report)
        if memories(model):
            options = {option: kwargs[option] for option in HUB_OPTIONS if option in kwargs}
            load_memories(model, find_memory_file(name, **options))
        for module in model.modules():
            if isinstance(module, Frozen):  # Loading makes new parameters, which require gradients.
                module.requires_grad_(False)
        return (model, report) if wants_report else model


def image_encoders(model: nn.Module) -> list[Frozen]:
    """The model's image encoders in order: none for a text model, and one per member that has one for an ensemble."""
    return [module for name, module in model.named_modules() if name.rpartition(".")[2] == "image_encoder"]


def embed_images(model: nn.Module, pixel_values: Tensor) -> Tensor:
    """`[batch, 3, height, width]` to `[batch, width]`: all that the model takes from the pictures."""
    return torch.cat([encoder(pixel_values).float() for encoder in image_encoders(model)], dim=-1)


def memories(model: nn.Module) -> dict[str, Memory]:
    return {name: module for name, module in model.named_modules() if isinstance(module, Memory)}


def works_without_memory(config: Mapping[str, Any]) -> bool:
    """Whether the model of this config has a memory, and its class says that it can do without."""
    from .registry import MODEL_CLASSES

    if members := config.get("members"):
        return all(map(works_without_memory, members))
    return not MODEL_CLASSES.get(config["model_type"], MemeModel).needs_memory


def save_memories(model: nn.Module, path: Path) -> None:
    """Write all of the model's memories to one file, and its added memes beside it. A file with nothing is removed."""
    if added := added_to(model):  # First, since a memory of format 1 hands its pictures over to them.
        added.save(path.with_name(ADDED_FILE))
    else:
        path.with_name(ADDED_FILE).unlink(missing_ok=True)
    write_memories(memories(model), path)


def write_memories(named: Mapping[str, Memory], path: Path) -> None:
    filled = {name: memory.to_tensors() for name, memory in named.items() if len(memory)}
    write_tensors(path, {f"{name}/{key}": tensor for name, own in filled.items() for key, tensor in own.items()})


def find_memory_file(
    name: str | os.PathLike, subfolder: str | None = None, proxies: Any = None, **hub_options: Any
) -> Path:
    """Where the memory is, if there is one. Transformers' `cached_file` would take a failed download for none."""
    if not Path(name).is_dir():
        files = [Path(subfolder or "", file).as_posix() for file in MEMORY_FILES]
        name = snapshot_download(os.fspath(name), allow_patterns=files, **hub_options)
    return Path(name, subfolder or "", MEMORY_FILE).absolute()


def load_memories(model: Any, path: Path) -> None:
    tensors, file = read_tensors(path) if path.is_file() else {}, path.with_name(ADDED_FILE)
    earlier: list[AddedMeme] = []
    for name, memory in memories(model).items():
        owner = model.get_submodule(name.rpartition(".")[0])
        if stored := under(f"{name}/", tensors):
            memory.load_tensors(stored)
        elif owner.needs_memory:
            raise UserError(f"This checkpoint cannot work without its memory, and {MEMORY_FILE} is missing from it.")
        else:
            memory.fill([], [], {})
        if memory.pictures and not file.exists():
            earlier += added_rows(memory, tasks_in(owner.config), owner.image_vectors)
    model.added = AddedMemes(file, earlier)


def require_all_weights(name: str | os.PathLike, report: dict[str, Any]) -> None:
    """Refuse a model that Transformers has completed with random weights."""
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            f"{name} lacks {len(missing)} of its weights, such as {missing[0]}, so its scores would be random. "
            "Download or train it again."
        )


def label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean cross-entropy of `[batch, labels]`. A label that is NaN is unknown, and adds nothing."""
    return binary_cross_entropy_with_logits(logits.float(), labels.float().nan_to_num(), labels.isfinite().float())


def as_logits(probabilities: Tensor) -> Tensor:
    return torch.logit(probabilities.float(), eps=1e-6)
