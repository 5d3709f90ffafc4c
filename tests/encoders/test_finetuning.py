import warnings

import numpy as np
import pictures
import pytest
import torch
import transformers
from pictures import WORDS, squares, texts
from tables import QUICK

from tailwise import Regressor, TailwiseWarning
from tailwise._encoders.media.backbone import BackboneRequest, FinetuneSchedule
from tailwise._encoders.media.choice import BackboneChoice
from tailwise._encoders.media.text import TextBackbone, _TextBody
from tailwise._methods.settings import Media
from tailwise._utils.progress import TimeLeft, progress_bar

RNG = np.random.default_rng(0)
UNEVEN = [" ".join(RNG.choice(WORDS[5:], length)) for length in RNG.geometric(1 / 50, 32)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("encoders")
    made = {"vit": pictures.image_encoder(root / "vit"), "conv": pictures.image_encoder(root / "conv", True)}
    made |= {name: pictures.text_encoder(root / name) for name in ("bert", "t5")}
    config = transformers.T5Config(vocab_size=len(WORDS), d_model=16, d_kv=8, d_ff=16, num_layers=2, num_heads=2)
    transformers.T5Model(config).save_pretrained(made["t5"])
    return made


def body_of(folder, kind, items):
    request = BackboneRequest("x", kind, folder, Media(size=24), "continuous", False)
    column = np.fromiter(items, object)
    return BackboneChoice.choose(request, column, 0).backbone.build(None).eval(), column


@pytest.mark.parametrize("kind", ["text", "pair"])
def test_a_batch_has_little_padding_and_each_text_its_own_vector(folders, kind):
    items = UNEVEN if kind == "text" else [(text, text[::-1]) for text in UNEVEN]
    body, column = body_of(folders["bert"], kind, items)
    alone = torch.cat([body(column[[row]]) for row in range(len(column))])
    masks = []
    body.model.register_forward_pre_hook(lambda _, __, given: masks.append(given["attention_mask"]), with_kwargs=True)
    torch.testing.assert_close(body(column), alone, atol=1e-4, rtol=1e-4)
    assert sum(mask.numel() for mask in masks) < 1.4 * sum(mask.sum() for mask in masks)


@pytest.mark.parametrize(("name", "is_cached"), [("bert", True), ("vit", True), ("conv", None), ("t5", None)])
def test_frozen_blocks_run_once_and_change_no_vector_or_gradient(folders, name, is_cached):
    kind, items = ("image", list(squares(12)[0])) if name in ("vit", "conv") else ("text", UNEVEN[:12])
    (whole, column), (body, _) = (body_of(folders[name], kind, items) for _ in range(2))
    body.train_only_last(1)
    body(column[:7])
    body(column[5:])
    calls = []
    for module in list(body.blocks()[0].modules())[1:]:
        module.register_forward_hook(lambda *_: calls.append(1))
    results = []
    for one in (whole, body):
        vectors = one(column[::-1])
        loss = (vectors * torch.linspace(0, 1, vectors.shape[1]).square()).sum()
        results.append([vectors, torch.autograd.grad(loss, next(one.blocks()[-1].parameters()))[0]])
    for expected, found in zip(*results, strict=True):
        assert (found - expected).norm() < 0.01 * expected.norm()
    assert not (is_cached and calls)


@pytest.mark.slow
def test_an_encoder_that_fine_tuning_spoils_is_left_frozen(folders, monkeypatch):
    monkeypatch.setattr(TextBackbone, "finetune_schedule", FinetuneSchedule(32, 1, rate=30.0, min_steps=60))
    X, y = texts(200)
    model = Regressor(text="text", encoder=folders["bert"], finetune="all", **QUICK)
    with pytest.warns(TailwiseWarning) as caught:
        tuned = model.fit(X, y).predict(X)
    assert any("left frozen" in str(one.message) for one in caught) and not model._model.encoders[0].weights
    np.testing.assert_array_equal(tuned, model.set_params(finetune=0).fit(X, y).predict(X))


@pytest.mark.slow
def test_a_gain_is_kept_and_judged_on_rows_that_never_trained(folders, monkeypatch):
    """Only a trained encoder can tell which word comes fourth. The processor claims to have bfloat16."""
    monkeypatch.setattr(TextBackbone, "finetune_schedule", FinetuneSchedule(32, 1, rate=3e-4, min_steps=400))
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: True)
    seen = {True: set(), False: set()}
    forward = _TextBody.forward

    def recorded(self, items):
        assert torch.is_autocast_enabled("cpu") == self.training
        seen[self.training].update(items)
        return forward(self, items)

    monkeypatch.setattr(_TextBody, "forward", recorded)
    X = texts(400, seed=3)[0].drop_duplicates()
    y = X.text.str.split().str[3].isin(["good", "red"]) + np.random.default_rng(0).normal(0, 0.1, len(X))
    with warnings.catch_warnings(action="error", category=TailwiseWarning):
        model = Regressor(text="text", encoder=folders["bert"], finetune="all", **QUICK).fit(X, y)._model
    assert model.encoders[0].weights and model.held_out.rows == len(set(X.text) - seen[True]) > 50


def test_the_time_left_follows_the_pace_of_its_own_stage():
    left = TimeLeft()
    assert [left("Embedding", 0, 0), left("Embedding", 0.01, 1), left("Embedding", 0.5, 20)] == [
        "",
        "",
        "about 20 s left",
    ]
    assert [left("Training", 0.4, 30), left("Training", 0.5, 150)] == ["", "about 10 min left"]
    assert [left("Training", 0, 160), left("Training", 0.5, 170)] == ["", "about 10 s left"]


def test_the_time_left_is_printed(monkeypatch, capsys):
    with progress_bar(verbose=True) as on_progress:
        for done, now in ((0, 0), (0.1, 60)):
            monkeypatch.setattr("time.monotonic", lambda now=now: now)
            on_progress("Training", done)
    assert capsys.readouterr().err == "Training...\nTraining... 10%, about 9 min left\n"
