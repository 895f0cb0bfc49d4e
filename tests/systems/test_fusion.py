import shutil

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
from hateful_memes.models.fusion_towers import ImageTower
from hateful_memes.models.labels import Task
from hateful_memes.models.memory import Memory
from hateful_memes.systems import fusion_fit
from hateful_memes.systems.fusion_calibration import highest
from hateful_memes.systems.fusion_fit import Parent, Views, fit_head
from hateful_memes.systems.ridge import Ridge
from tests.results import scores
from tests.tiny import save_clip

WIDTHS = [4, 4, 4]


def random_vectors(count, seed=0):
    return torch.randn(count, sum(WIDTHS), generator=torch.Generator().manual_seed(seed))


def fit(vectors, gold, groups=None, owners=None, parent=None):
    gold = np.asarray(gold, np.float32).reshape(len(gold), -1)
    views = Views(vectors, torch.arange(len(gold)) if owners is None else owners)
    task = Task("task", tuple(map(str, range(gold.shape[1]))))
    return fit_head(views, WIDTHS, [task], gold, np.arange(len(gold)) if groups is None else groups, parent)


@pytest.mark.parametrize("rows", [10, 40, 120])
def test_ridge_matches_refitting_without_each_group(rows):
    terms, targets, weights = random_vectors(rows), random_vectors(rows, 1)[:, :2], torch.linspace(0.2, 1, rows)
    groups = torch.arange(rows) % 7

    def refit(kept):
        return ReferenceRidge(2.0, fit_intercept=False).fit(terms[kept], targets[kept], weights[kept])

    roots = weights.sqrt()[:, None]
    ridge = Ridge((terms * roots).T @ (terms * roots), (terms * roots).T @ (targets * roots))
    np.testing.assert_allclose(ridge.coefficients(2.0), refit(groups >= 0).coef_, atol=1e-4)
    left_out = ridge.left_out(terms * roots, targets * roots, groups, (5.0, 2.0))[1] / roots
    for group in range(7):
        own = groups == group
        np.testing.assert_allclose(left_out[own], refit(~own).predict(terms[own]), atol=1e-4)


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
    assert (
        calibration_error(highest(head(head.join(new.vectors)), new.owners).sigmoid().detach().numpy()[:, 0], new_gold)
        < 0.04
    )


def probabilities(head, vectors):
    return head(head.join(vectors)).sigmoid().detach().numpy()


def test_a_sample_of_many_memes_is_judged_and_all_are_learnt_from(monkeypatch):
    vectors, groups = random_vectors(600), np.arange(600) // 3
    whole = fit(vectors, vectors[:, 0] > 0, groups)
    monkeypatch.setattr(fusion_fit, "JUDGED_MEMES", 200)
    monkeypatch.setattr(fusion_fit, "CHUNK", 128)
    sampled = fit(vectors, vectors[:, 0] > 0, groups)
    assert len(sampled.judged) == len(sampled.probabilities) == 201
    assert np.corrcoef(sampled.probabilities[:, 0], whole.probabilities[sampled.judged, 0])[0, 1] > 0.98


def test_memes_without_a_label_do_not_count_as_harmless():
    vectors, new = random_vectors(600), random_vectors(300, 1)
    gold = np.where(np.arange(600) < 200, vectors[:, 0] > 0, np.nan)
    found = probabilities(fit(vectors, gold).head, new)
    assert ((found[:, 0] > 0.5) == (new[:, 0] > 0).numpy()).mean() > 0.85


def test_few_labels_add_to_a_parent_and_take_nothing_away():
    def gold(vectors, shift):
        return (vectors[:, 0] * vectors[:, 4] + vectors[:, 1] + shift * vectors[:, 8] > 0).numpy()

    old, few, new = random_vectors(800), random_vectors(60, 1), random_vectors(1000, 2)
    parent = fit(old, gold(old, 0)).head
    child = fit(few, gold(few, 1), parent=Parent(parent, np.zeros(60, bool))).head
    heads = child, parent, fit(few, gold(few, 1)).head
    best, *others = (roc_auc_score(gold(new, 1), probabilities(head, new)) for head in heads)
    assert best > max(others) + 0.01


def test_a_parent_is_not_judged_on_memes_that_it_has_seen():
    vectors, gold = random_vectors(100), np.random.default_rng(0).random(100) < 0.5
    parent = Parent(fit(vectors[:60], gold[:60]).head, np.arange(100) < 60)
    assert fit(vectors, gold, parent=parent).judged.tolist() == list(range(60, 100))


def test_further_components_leave_the_scores_as_they_are():
    vectors = random_vectors(40)
    head = fit(vectors, vectors[:, 0] * vectors[:, 4] > 0).head
    wider = head.with_components(random_vectors(3, 1).T)
    np.testing.assert_allclose(probabilities(wider, vectors), probabilities(head, vectors), atol=1e-6)


@pytest.mark.parametrize("model_type", ["siglip", "clip"])
def test_another_size_keeps_the_nearest_positions(model_type, demo_memes, tiny, tmp_path):
    name = save_clip(tmp_path / "encoder", tiny["text_model"], model_type)
    hateful_memes.train(demo_memes, output_dir=tmp_path / "run", **tiny | {"fusion_model": name, "fusion_size": 24})
    loaded, stock = load_checkpoint(tmp_path / "run"), AutoModel.from_pretrained(name).vision_model.embeddings
    patches = [0, 2, 3, 8, 10, 11, 12, 14, 15]  # Of 4 by 4.
    kept = patches if model_type == "siglip" else [0, *(patch + 1 for patch in patches)]
    positions = loaded.model.image_encoder.encoder.embeddings.position_embedding.weight
    torch.testing.assert_close(positions, stock.position_embedding.weight[kept])
    assert loaded.processor.image_size == [24, 24]


def test_a_sentence_encoder_is_read_as_it_was_trained(demo_memes, tiny, tmp_path):
    encoder = shutil.copytree(tiny["text_model"], tmp_path / "e5-small")
    (encoder / "1_Pooling").mkdir()
    (encoder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    hateful_memes.train(demo_memes, output_dir=tmp_path / "run", **tiny | {"sentence_model": str(encoder)})
    loaded = load_checkpoint(tmp_path / "run")
    stock = AutoModel.from_pretrained(encoder)(**loaded.processor.tokenizer("query: cake", return_tensors="pt"))
    ours = loaded.model.sentence_encoder(loaded.processor.pad(loaded.processor.windows("cake")))
    torch.testing.assert_close(ours[:, 16:], stock.last_hidden_state[:, 0])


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
    assert not any("text_encoder" in name for name in loaded.model.state_dict())
    output = loaded.model(**inputs)
    assert output.neighbours.shape == output.similarities.shape == (11, 32)


def test_other_encoders_are_refused(demo_memes, tiny, tmp_path):
    with pytest.raises(UserError, match="Expected a CLIP-like model"):
        hateful_memes.train(demo_memes, output_dir=tmp_path, **tiny | {"fusion_model": tiny["image_model"]})


def test_second_run_embeds_no_picture(checkpoint, demo_memes, tiny, tmp_path, monkeypatch):
    first = load_checkpoint(checkpoint("fusion")).model.config.run
    monkeypatch.delattr(ImageTower, "forward")
    assert hateful_memes.train(demo_memes, output_dir=tmp_path, **tiny)["calibration"] == first["calibration"]


def test_max_fpr_counts_the_training_memes(demo_memes, tiny, tmp_path):
    record = hateful_memes.train(demo_memes, output_dir=tmp_path, task="picnic", max_fpr=0.15, **tiny)
    assert record["fpr_upper_bounds"][0] <= 0.15  # The 7 validation memes could not support it.


def test_ensemble_of_fusion_models(checkpoint, test_memes, tmp_path):
    hateful_memes.ensemble([checkpoint("fusion")] * 2, tmp_path)
    joined, alone = (hateful_memes.pipeline(folder, precision="fp32") for folder in (tmp_path, checkpoint("fusion")))
    np.testing.assert_allclose(scores(joined(test_memes)), scores(alone(test_memes)), atol=1e-5)
