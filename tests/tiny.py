"""Tiny untrained encoders and data, built locally, so that no test downloads anything."""

import json
import re

import timm
import torch
from transformers import (
    AutoConfig,
    AutoModel,
    AutoTokenizer,
    BertConfig,
    BertModel,
    BertTokenizer,
    SiglipImageProcessor,
    TimmWrapperConfig,
    TimmWrapperModel,
)

from hateful_memes.data.demo import LABEL_COLUMNS
from tests.tiny_captioner import save_tiny_captioner

WINDOW = 96
LABELS = [part for column in LABEL_COLUMNS for part in ("--label-column", column)]


def words_of(folder):
    rows = [json.loads(line) for table in sorted(folder.glob("*.jsonl")) for line in table.read_text().splitlines()]
    return sorted({word for row in rows for word in re.findall(r"\w+", row["text"])})


def save_text_encoder(folder, words):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[", "]", "sep", "cafe", *words]
    BertTokenizer(vocab={word: index for index, word in enumerate(vocabulary)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = BertConfig(vocab_size=len(vocabulary), max_position_embeddings=WINDOW, initializer_range=0.3, **sizes)
    BertModel(config).save_pretrained(folder)
    return str(folder)


def save_image_encoder(folder):
    stated = timm.get_pretrained_cfg("densenet121").to_dict(remove_source=True) | {"input_size": [3, 32, 32]}
    arguments = {"growth_rate": 4, "block_config": [1, 1, 1, 1]}
    config = TimmWrapperConfig(architecture="densenet121", model_args=arguments, pretrained_cfg=stated)
    model = TimmWrapperModel(config)
    model.timm_model.load_state_dict(timm.create_model("densenet121", num_classes=0, **arguments).state_dict())
    model.save_pretrained(folder)
    return str(folder)


def save_clip(folder, text_model, model_type="siglip"):
    """A CLIP-like model with the tokenizer of `text_model`."""
    tokenizer = AutoTokenizer.from_pretrained(text_model)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    ends = {"bos_token_id": tokenizer.cls_token_id, "eos_token_id": tokenizer.sep_token_id, "pad_token_id": 0}
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": 24, **ends, **sizes}
    config = AutoConfig.for_model(
        model_type, text_config=text, vision_config={"image_size": 32, "patch_size": 8, **sizes}
    )
    for part in (AutoModel.from_config(config), tokenizer, SiglipImageProcessor(size={"height": 32, "width": 32})):
        part.save_pretrained(folder)
    return str(folder)


def save_word_vectors(path, words):
    lines = [f"{word} {' '.join(f'{value:.3f}' for value in torch.randn(8))}" for word in words]
    path.write_text("\n".join([f"{len(words)} 8", *lines]) + "\n")
    return str(path)


def save_encoders(folder, words):
    """The options of `train` that make every system tiny."""
    torch.manual_seed(0)
    return {
        "text_model": save_text_encoder(folder / "tiny-bert", words),
        "image_model": save_image_encoder(folder / "tiny-densenet"),
        "word_vectors": save_word_vectors(folder / "tiny.vec", words),
        "captioner": str(save_tiny_captioner(folder / "tiny-captioner")),
        "fusion_model": save_clip(folder / "tiny-siglip", folder / "tiny-bert"),
        "sentence_model": str(folder / "tiny-bert"),
    }


def as_arguments(options):
    """Options of `train` as they are written on the command line."""
    return [str(part) for name, value in options.items() for part in (f"--{name.replace('_', '-')}", value)]
