import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as ReferenceRidge
from sklearn.metrics import roc_auc_score
from transformers import AutoModel

import hateful_memes
from hateful_memes import UserError
from hateful_memes.checkpoint.folder import load_checkpoint
from hateful_memes.evaluation.scores import calibration_error
from hateful_memes.models.fusion_memory import vote
from hateful_memes.models.fusion_towers import ImageTower, SentenceEncoder, TextTower
from hateful_memes.models.labels import Task
from hateful_memes.models.memory import Memory
from hateful_memes.systems.fusion_fit import Views, fit_head
from hateful_memes.systems.ridge import Ridge
from tests.tiny import save_clip

WIDTHS = [4, 4, 2, 2]


def random_vectors(count, seed=0):
    return torch.randn(count, sum(WIDTHS), generator=torch.Generator().manual_seed(seed))


def fit(vectors, gold, groups=None, owners=None):
    gold = np.asarray(gold, np.float32).reshape(len(gold), -1)
    views = Views(vectors, torch.arange(len(gold)) if owners is None else owners)
    task = Task("task", tuple(map(str, range(gold.shape[1]))))
    return fit_head(views, WIDTHS, [task], gold, np.arange(len(gold)) if groups is None else groups)


def scores(results):
    return np.array([[entry["score"] for entry in result] for result in results])


@pytest.mark.parametrize("rows", [10, 40])
def test_ridge_matches_refitting_without_each_group(rows):
    terms, targets, weights = random_vectors(rows), random_vectors(rows, 1)[:, :2], torch.linspace(0.2, 1, rows)
    groups = torch.arange(rows) % 7

    def refit(kept):
        return ReferenceRidge(2.0, fit_intercept=False).fit(terms[kept], targets[kept], weights[kept])

    ridge = Ridge(terms, weights, groups)
    np.testing.assert_allclose(ridge.coefficients(targets, 2.0), refit(groups >= 0).coef_, atol=1e-4)
    for group in range(7):
        own = groups == group
        np.testing.assert_allclose(ridge.left_out(targets, 2.0)[own], refit(~own).predict(terms[own]), atol=1e-4)


def test_learns_a_label_that_neither_picture_nor_text_shows_alone():
    def labels(vectors):
        return vectors[:, 0] * vectors[:, 4] > 0

    head, new = fit(random_vectors(400), labels(random_vectors(400))).head, random_vectors(200, 1)
    assert roc_auc_score(labels(new), head(head.join(new)).detach()) > 0.75


def test_copies_do_not_vouch_for_each_other_out_of_fold():
    vectors, gold = random_vectors(150).repeat(2, 1), np.tile(np.random.default_rng(0).random(150) < 0.5, 2)
    assert roc_auc_score(gold, fit(vectors, gold).probabilities) > 0.7
    assert roc_auc_score(gold, fit(vectors, gold, groups=np.arange(300) % 150).probabilities) < 0.6


def test_is_calibrated_for_the_highest_of_several_views():
    def draw(seed):
        vectors, owners = random_vectors(4500, seed), torch.arange(1500).repeat_interleave(3)
        chance = (2 * vectors[:, 0].view(-1, 3).amax(1) - 3).sigmoid().numpy()
        return Views(vectors, owners), np.random.default_rng(seed).random(1500) < chance

    (views, gold), (new, new_gold) = draw(0), draw(1)
    head = fit(views.vectors, gold, owners=views.owners).head
    assert calibration_error(new.highest(head(head.join(new.vectors))).sigmoid().detach().numpy(), new_gold) < 0.04


def test_added_meme_votes_by_picture_and_words_together():
    def share_of_added(picture, words):
        memory, stored = Memory(), torch.tensor([[0.6, 0.8, 0.6, 0.8], [1, 0, 1, 0]]) / 2**0.5
        memory.fill(["old", "new"], ["", ""], {"meme": stored, "labels": torch.tensor([[0.0], [1]])}, {"new": b""})
        return vote(memory, torch.tensor([[*picture, *words]]), picture_width=2)[0].item()

    assert share_of_added([1.0, 0], [1.0, 0]) > 0.8
    assert share_of_added([1.0, 0], [0.0, 1]) < 0.05
    assert share_of_added([0.0, 1], [1.0, 0]) < 0.05


@pytest.mark.parametrize("memes", [2, 20])
def test_few_memes_and_labels_with_one_class(memes):
    gold = np.stack([np.zeros(memes), np.ones(memes), np.arange(memes) % 2], axis=1)
    head = fit(random_vectors(memes), gold, groups=np.zeros(memes, int)).head
    never, always, sometimes = head(head.join(random_vectors(50, 1))).sigmoid().T
    assert never.max() < 0.25
    assert always.min() > 0.75
    assert 0.2 < sometimes.mean() < 0.8


@pytest.mark.parametrize("model_type", ["siglip", "clip"])
def test_towers_give_the_encoders_own_features(model_type, demo_memes, test_memes, tiny, tmp_path):
    name = save_clip(tmp_path / "encoder", tiny["text_model"], model_type)
    hateful_memes.train(demo_memes, output_dir=tmp_path / "run", image_model=name, text_model=tiny["text_model"])
    loaded, clip = load_checkpoint(tmp_path / "run"), AutoModel.from_pretrained(name)
    images, texts = ([meme[key] for meme in test_memes] for key in ("image", "text"))
    inputs = loaded.processor(images=images, text=texts, return_tensors="pt")

    image = clip.get_image_features(inputs["pixel_values"]).pooler_output
    torch.testing.assert_close(loaded.model.image_encoder(inputs["pixel_values"])[:, : image.shape[1]], image)
    torch.testing.assert_close(
        loaded.model.text_encoder(inputs), clip.get_text_features(inputs["input_ids"]).pooler_output
    )
    output = loaded.model(**inputs)
    assert output.neighbours.shape == output.similarities.shape == (11, 32)


def test_other_encoders_are_refused(demo_memes, tiny, tmp_path):
    with pytest.raises(UserError, match="Expected a CLIP-like model"):
        hateful_memes.train(demo_memes, output_dir=tmp_path, **tiny | {"fusion_model": tiny["image_model"]})


def test_second_run_runs_no_encoder(checkpoint, demo_memes, tiny, tmp_path, monkeypatch):
    first = load_checkpoint(checkpoint("fusion")).model.config.run
    for encoder in (ImageTower, TextTower, SentenceEncoder):
        monkeypatch.delattr(encoder, "forward")
    assert hateful_memes.train(demo_memes, output_dir=tmp_path, **tiny)["calibration"] == first["calibration"]


def test_max_fpr_counts_the_training_memes(demo_memes, tiny, tmp_path):
    record = hateful_memes.train(demo_memes, output_dir=tmp_path, task="picnic", max_fpr=0.15, **tiny)
    assert record["fpr_upper_bounds"][0] <= 0.15  # The 7 validation memes could not support it.


def test_ensemble_of_fusion_models(checkpoint, test_memes, tmp_path):
    hateful_memes.ensemble([checkpoint("fusion")] * 2, tmp_path)
    joined, alone = (hateful_memes.pipeline(folder, precision="fp32") for folder in (tmp_path, checkpoint("fusion")))
    np.testing.assert_allclose(scores(joined(test_memes)), scores(alone(test_memes)), atol=1e-5)
