"""Building Fusion: embed each meme once, fit the head, and remember the memes."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from hateful_memes.checkpoint.folder import Checkpoint
from hateful_memes.data.recognition import meme_keys
from hateful_memes.data.splits import groups_of
from hateful_memes.evaluation.scores import calibration_error, prevalence, score_tasks
from hateful_memes.features.cached import embed_windows, encode
from hateful_memes.memory.rows import memory_of
from hateful_memes.models.config import config_fields, tasks_in
from hateful_memes.models.errors import UserError
from hateful_memes.models.fusion_head import FusionHead
from hateful_memes.models.labels import Task, task_columns
from hateful_memes.models.meme import Meme
from hateful_memes.models.modeling_fusion import FusionModel
from hateful_memes.models.processor import MemeProcessor
from hateful_memes.models.views import all_views
from hateful_memes.runtime.processes import on_main
from hateful_memes.systems.context import BuildContext, Split, TrainedSystem
from hateful_memes.systems.fusion_encoders import untrained_fusion
from hateful_memes.systems.fusion_fit import FEWEST_NEW_MEMES, Parent, Views, fit_head
from hateful_memes.systems.inheritance import is_one_class

log = logging.getLogger(__name__)


def fusion(context: BuildContext) -> TrainedSystem:
    settings, tasks, memes, gold = context.settings, context.tasks, context.train.memes, context.train.gold
    if settings.epochs or settings.learning_rate or settings.batch_size:
        log.info("Fusion is fitted in closed form, so --epochs, --learning-rate and --batch-size do not apply to it.")
    groups = on_main(lambda: groups_of(memes))
    if context.parent:
        model, processor, base_models = context.parent.model, context.parent.processor, _base_models(context.parent)
        parent = Parent(inherited_head(model, tasks), _seen(context.train, groups, context.parent.trained_on))
        model.config.update(config_fields("fusion", tasks))
    else:
        model, processor = untrained_fusion(settings, tasks)
        parent, base_models = None, [settings.fusion_model, settings.sentence_model]
    if any(meme.image is None for meme in memes):
        model.config.picture_optional = processor.picture_optional = True
    views = embed_views(model, processor, memes)
    fitted = on_main(lambda: fit_head(views, model.head.widths, tasks, gold, groups, parent))
    model.head, model.config.rank, judged = fitted.head, fitted.head.components.shape[1], gold[fitted.judged]
    model.memory = memory_of(memes, gold, views.owners.tolist(), {"meme": model.head.join(views.vectors)})
    details = {
        "hyperparameters": {
            "rank": model.config.rank,
            **{f"{task} {name}": value for task, each in fitted.chosen.items() for name, value in each.items()},
        },
        "calibration": {
            "memes": len(judged),
            "prevalence": prevalence(judged).tolist(),
            "calibration_error": calibration_error(fitted.probabilities, judged),
            "scores": score_tasks(tasks, fitted.probabilities, judged),
            "scores_without_memory": score_tasks(tasks, fitted.probabilities_without_memory, judged),
        },
    }
    return TrainedSystem(model, processor, base_models, held_back=(fitted.probabilities, judged), details=details)


def _base_models(parent: Checkpoint) -> list[str]:
    return (parent.model.config.run or {}).get("base_models", [])


def _seen(train: Split, groups: np.ndarray, trained_on: set[str]) -> np.ndarray:
    """Which memes a parent knows. It is weighed on the others, so they must be enough, and of both classes.

    If they are not, the head is fitted afresh on all, unless that would lose what the parent has from other memes.
    """
    keys = meme_keys(train.dataset)
    seen = np.isin(groups, groups[[not own.isdisjoint(trained_on) for own in keys]])
    new, needed = train.gold[~seen], np.clip(len(seen), FEWEST_NEW_MEMES // 2, FEWEST_NEW_MEMES)
    one_sided = [
        task.name
        for task, columns in task_columns(train.tasks).items()
        if is_one_class(new[:, columns]) and not is_one_class(train.gold[:, columns])
    ]
    if len(new) >= needed and not one_sided:
        return seen
    if trained_on <= set().union(*keys):
        return np.ones_like(seen)
    found = f"{len(new):,}" + f", all labelled alike for {', '.join(one_sided)}" * bool(one_sided)
    raise UserError(
        f"Expected at least {needed} memes, of both classes, that are new to the model of --init-from, but found "
        f"{found}. The other {seen.sum():,} trained or calibrated it, or share a text or a picture with one that did. "
        "Label more, or give --init-from the model that it was made from, such as starter."
    )


@torch.no_grad()
def inherited_head(model: FusionModel, tasks: Sequence[Task]) -> FusionHead:
    """The model's head, as it scores without a memory, with a row for each label of `tasks`. New labels have zeros."""
    old = model.head.cpu()
    before, after = (
        [(task.name, label) for task in each for label in task.labels] for each in (tasks_in(model.config), tasks)
    )
    head, rows = FusionHead(old.widths, old.components.shape[1], len(after)), [after.index(name) for name in before]
    slope, bias = torch.tensor(model.config.rescaling or [[1.0], [0.0]])
    head.centre, head.components, head.weight[rows] = old.centre, old.components, old.weight
    head.alone[:, rows] = torch.stack([old.alone[0] * slope + bias, old.alone[1] * slope])
    head.with_vote[:2] = head.alone
    return head


def embed_views(model: FusionModel, processor: MemeProcessor, memes: Sequence[Meme]) -> Views:
    """The vectors of every view. Each encoder has its own cache, so replacing one keeps the rest."""
    owners, windows, frames = zip(*all_views(encode(model, processor, memes)), strict=True)
    if model.text_encoder is None:
        texts = [embed_windows(model.sentence_encoder, processor, windows)]
    else:
        for_tower = [{name: window[name] for name in ("input_ids", "attention_mask")} for window in windows]
        sentences = [{"input_ids": w["sentence_ids"], "attention_mask": [1] * len(w["sentence_ids"])} for w in windows]
        texts = [
            embed_windows(model.text_encoder, processor, for_tower),
            embed_windows(model.sentence_encoder, MemeProcessor(processor.sentence_tokenizer), sentences),
        ]
    no_picture = torch.zeros(model.image_encoder.width)
    pictures = torch.stack([no_picture if each is None else each for each in frames])
    return Views(torch.cat([pictures, *texts], dim=1), torch.tensor(owners))
