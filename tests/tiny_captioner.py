"""A captioner with SmolVLM's architecture, random weights and a vocabulary of a few harmless words."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    Idefics3Config,
    Idefics3ForConditionalGeneration,
    Idefics3ImageProcessor,
    Idefics3Processor,
    PreTrainedTokenizerFast,
)

WORDS = ["a", "the", "red", "green", "blue", "small", "large", "sun", "tree", "heart", "boat", "hill", "sky", "on"]
CHAT_TEMPLATE = (
    "{% for part in messages[0]['content'] %}{{ '<image>' if part['type'] == 'image' else part['text'] }} {% endfor %}"
)


def save_tiny_captioner(folder):
    """Save a model whose captions are nonsense, but repeatable and dependent on the picture. Returns `folder`."""
    vocabulary = {token: index for index, token in enumerate(["<pad>", "<unk>", "<eos>", *WORDS])}
    words = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", unk_token="<unk>", eos_token="<eos>")
    images = Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=CHAT_TEMPLATE)

    small = {
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "initializer_range": 0.5,
    }
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": None, "eos_token_id": 2}
    config = Idefics3Config(
        vision_config={**small, "image_size": 32, "patch_size": 8},
        text_config={**small, **tokens, "model_type": "llama"},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
        scale_factor=2,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = Idefics3ForConditionalGeneration(config)
    # Only words are generated, so that no caption is empty.
    model.generation_config.suppress_tokens = [
        id_ for token, id_ in tokenizer.get_vocab().items() if token not in WORDS
    ]
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
