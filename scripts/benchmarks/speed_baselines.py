"""What `speed.py` compares the package with. Each function prepares a baseline and returns the work to time."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import timm
import torch
from PIL import Image
from torch import nn
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoProcessor,
    AutoTokenizer,
    CLIPVisionConfig,
    CLIPVisionModel,
    PrinterCallback,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hateful_memes.models.meme import Meme
from hateful_memes.runtime.hardware import has_bf16
from hateful_memes.runtime.processes import launched
from hateful_memes.systems.settings import PAPER_TEXT_MODEL, Settings

Work = Callable[[Sequence[Meme]], object]

BATCH = 32
DEVICE = launched().device


def _bert(**options: Any) -> tuple[Any, Any]:
    model = AutoModelForSequenceClassification.from_pretrained(
        PAPER_TEXT_MODEL, num_labels=1, problem_type="multi_label_classification", **options
    )
    return model.to(DEVICE), AutoTokenizer.from_pretrained(PAPER_TEXT_MODEL)


def _batches(memes: Sequence[Meme]) -> list[Sequence[Meme]]:
    return [memes[start : start + BATCH] for start in range(0, len(memes), BATCH)]


def _texts(memes: Sequence[Meme]) -> list[str]:
    return [meme.text or "" for meme in memes]


def _images(memes: Sequence[Any]) -> list[Image.Image]:
    return [Image.open(meme.image).convert("RGB") for meme in memes]


def longest(memes: Sequence[Meme]) -> int:
    return max(map(len, AutoTokenizer.from_pretrained(PAPER_TEXT_MODEL)(_texts(memes)).input_ids))


def authors_training(length: int) -> Work:
    """One task: fp32, eager attention, plain Adam, and every text padded to the longest in training."""
    model, tokenizer = _bert(attn_implementation="eager")
    optimiser = torch.optim.Adam(model.train().parameters(), lr=2e-5)

    def work(memes: Sequence[Meme]) -> None:
        for batch in _batches(memes):
            tokens = tokenizer(_texts(batch), padding="max_length", max_length=length, return_tensors="pt").to(DEVICE)
            model(**tokens, labels=torch.zeros(len(batch), 1, device=DEVICE)).loss.backward()
            optimiser.step()
            optimiser.zero_grad()

    return work


def stock_trainer() -> Work:
    """`Trainer` with length grouping, and bf16 where the hardware has it."""
    model, tokenizer = _bert()

    def work(memes: Sequence[Meme]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                num_train_epochs=1,
                per_device_train_batch_size=BATCH,
                train_sampling_strategy="group_by_length",
                bf16=has_bf16(DEVICE),
                use_cpu=DEVICE.type == "cpu",
                save_strategy="no",
                disable_tqdm=True,
            )
            rows = [{**tokenizer(text), "labels": [0.0]} for text in _texts(memes)]
            trainer = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
            trainer.remove_callback(PrinterCallback)
            trainer.train()

    return work


def authors_prediction(length: int) -> Work:
    """Three models, one meme at a time, padded to the longest in the file."""
    models = [_bert(attn_implementation="eager") for _ in range(3)]

    @torch.no_grad()
    def work(memes: Sequence[Meme]) -> None:
        for model, tokenizer in models:
            for text in _texts(memes):
                tokens = tokenizer(text, padding="max_length", max_length=length, return_tensors="pt").to(DEVICE)
                model(**tokens).logits.sigmoid().item()

    return work


def stock_pipeline() -> Work:
    model, tokenizer = _bert()
    classify = pipeline("text-classification", model=model, tokenizer=tokenizer, device=DEVICE)
    return lambda memes: classify(_texts(memes), batch_size=BATCH)


def stock_imgbert() -> Work:
    """BERT and DenseNet-121 in fp32, in batches of 32 in file order."""
    bert, tokenizer = _bert()
    densenet = timm.create_model(f"hf-hub:{Settings.image_model}", pretrained=True, num_classes=0).to(DEVICE).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(densenet))

    @torch.no_grad()
    def work(memes: Sequence[Meme]) -> None:
        for batch in _batches(memes):
            bert(**tokenizer(_texts(batch), padding=True, truncation=True, return_tensors="pt").to(DEVICE))
            densenet(torch.stack([transform(image) for image in _images(batch)]).to(DEVICE)).cpu()

    return work


def stock_siglip() -> Work:
    """Both towers in fp32. It cuts each text at 64 tokens, where Fusion reads all of it."""
    model = AutoModel.from_pretrained(Settings.fusion_model).to(DEVICE)
    processor = AutoProcessor.from_pretrained(Settings.fusion_model)

    @torch.no_grad()
    def work(memes: Sequence[Meme]) -> None:
        for batch in _batches(memes):
            options = {"padding": "max_length", "max_length": 64, "truncation": True, "return_tensors": "pt"}
            model(**processor(images=_images(batch), text=_texts(batch), **options).to(DEVICE)).image_embeds.cpu()

    return work


def clip_large() -> Work:
    """The image tower of CLIP ViT-L/14 in fp32, with random weights, which time the same."""
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
    model: nn.Module = CLIPVisionModel(CLIPVisionConfig(patch_size=14, **sizes)).to(DEVICE).eval()
    transform = timm.data.create_transform(224)

    @torch.no_grad()
    def work(memes: Sequence[Meme]) -> None:
        for batch in _batches(memes):
            model(torch.stack([transform(image) for image in _images(batch)]).to(DEVICE)).pooler_output.cpu()

    return work
