"""The starter's head: three opinions in one linear function of Fusion's vectors.

The student knows hateful wording. A probe of the untrained encoder knows what hateful memes tend to be about, which
finds milder ones. SigLIP adds a little for the picture.
"""

import torch
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from hateful_memes.models.fusion_head import FusionHead
from scripts.starter.variations import PHRASES

# The weights of the opinions, in logits. The picture's is for one standard deviation among ordinary memes.
STUDENT_WEIGHT, PROBE_WEIGHT, PICTURE_WEIGHT = 0.45, 0.7, 0.5
PENALTY = 0.03


def probe_logits(untrained: Tensor, is_hateful: list[bool]) -> Tensor:
    """Logistic regression on the first rows of the `[texts, width]` vectors, which are the memes', for all rows."""
    unit = torch.cat([normalize(layer) for layer in untrained.chunk(2, dim=1)], dim=1).numpy()
    probe = LogisticRegression(C=3, max_iter=500).fit(unit[: len(is_hateful)], is_hateful)
    return torch.from_numpy(probe.decision_function(unit)).float()


@torch.no_grad()
def fit_to_words(head: FusionHead, sentences: Tensor, student: Tensor, probe: Tensor) -> None:
    """Fit the head to the teachers' logits. The student says who is attacked and how, given that a text is hateful."""
    hateful = (STUDENT_WEIGHT * student[:, 0] + PROBE_WEIGHT * probe)[:, None]
    targets = torch.cat([hateful, (hateful.sigmoid() * student[:, 1:].sigmoid()).logit(eps=1e-6)], dim=1)
    vectors = torch.cat([sentences.new_zeros(len(sentences), head.widths[0]), sentences], dim=1)
    head.centre.copy_(head.unit(vectors).mean(0))
    ridge = Ridge(alpha=PENALTY).fit(head.terms(head.join(vectors)).double().numpy(), targets.numpy())
    head.weight.copy_(torch.from_numpy(ridge.coef_))
    head.alone[0], head.alone[1] = torch.from_numpy(ridge.intercept_), 1
    head.with_vote[:2] = head.alone


@torch.no_grad()
def prompt_direction(clip_folder: str) -> Tensor:
    """From descriptions of harmless memes to descriptions of hateful ones, in the space that SigLIP's towers share."""
    clip, tokenizer = AutoModel.from_pretrained(clip_folder), AutoTokenizer.from_pretrained(clip_folder)

    def mean_of(prompts: list[str]) -> Tensor:
        ids = tokenizer(prompts, padding="max_length", max_length=64, return_tensors="pt").input_ids
        return normalize(clip.get_text_features(ids).pooler_output).mean(0)

    return mean_of(PHRASES["pictures"]["hateful"]) - mean_of(PHRASES["pictures"]["harmless"])


@torch.no_grad()
def add_picture(head: FusionHead, direction: Tensor, ordinary: Tensor) -> None:
    """Nothing is fitted to pictures. The vectors of `ordinary` memes only say which score is average, and its spread.

    An average picture then adds nothing, as a missing one does.
    """
    width = head.widths[0]
    head.centre[:width] = normalize(ordinary).mean(0)
    vectors = torch.cat([ordinary, ordinary.new_zeros(len(ordinary), sum(head.widths[1:]))], dim=1)
    head.weight[:, :width] = PICTURE_WEIGHT * direction / (head.terms(head.join(vectors))[:, :width] @ direction).std()
