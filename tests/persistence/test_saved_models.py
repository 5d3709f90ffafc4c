"""Models saved by earlier releases, which must open whole and answer as they did."""

import json
import re
from importlib.metadata import version

import numpy as np
import pytest
from models.make import (
    FOLDER,
    answers,
    as_given,
    cases,
    compound_answers,
    forecast_answers,
    link_answers,
    more_answers,
    own_encoder,
)

import tailwise
from tailwise._methods.families.base import Family
from tailwise._methods.registry import PARTS
from tailwise._persistence import codec
from tailwise._persistence.migrations import FORMAT

MODELS = sorted(FOLDER.glob("*.tailwise"))
FORECASTERS = [path for path in MODELS if "forecast" in path.stem]
TUNABLE = ("count", "continuous", "uvote", "wide", "hurdle", "negative_binomial", "experts")
TUNED = {
    "_model.architecture._DEPTH": 5,
    "_model.novelty._HANDICAPS": (1.0, 1.0, 1.0, 1.0),
    "_model.novelty._MAX_AXES": 2,
    "_model.conformal.ANCHORS": None,
    "_methods.rebalancing.uvote.UVOTE.spread_lr_scale": 0.5,
    **{f"_encoders.table.embedding.{name}": 2 for name in ("N_BINS", "FEW_LEVELS", "_D_NUMBER", "_D_LEVEL")},
}


def opened(path):
    return tailwise.load(path, encoder=own_encoder(path.stem.partition("-")[2]))


def arrays_in(path):
    with np.load(path) as archive:
        return dict(archive)


CORRECTED_OOD_SCORES = arrays_in(FOLDER / "corrected-ood-scores.npz")
"""Of the models whose releases ranked rounding errors."""


IN_A_GAP = {"count auto": [70, 77, 81, 92]}
"""Of the links' answers, the medians that lie in such a gap."""


def in_the_same_gap(distribution, found, pinned):
    """Between two members that lie far apart the cdf is a half throughout, and rounding picked the pinned median."""
    levels = distribution.cdf(np.stack([found, pinned]))
    return np.where((np.abs(levels - 0.5) < 2e-6).all(0), found, pinned)


def assert_answers_as_it_did(model, path):
    kept = arrays_in(path.with_suffix(".npz"))
    least = 1e-6 if path.stem[0] in "12" else 1e-4  # from format 3, every network runs in float32
    if path in FORECASTERS:
        tolerance = max(least, 1e-5)
        return np.testing.assert_allclose(
            forecast_answers(model, as_given(kept)), kept["answers"], tolerance, tolerance
        )
    if path.stem.endswith("compound"):
        return np.testing.assert_allclose(compound_answers(model, as_given(kept)), kept["answers"], least)
    has_backbone = any(column.sources for column in model._model.schema.used)
    tolerance = 2e-3 if has_backbone else least  # backbones run in float32
    if model._model.target.kind == "count":  # formats 1 and 2 solved for a Double Poisson's mean to about 3e-6
        tolerance = max(tolerance, 1e-5)
    pinned = kept["answers"]
    pinned[..., 3] = CORRECTED_OOD_SCORES.get(path.stem, pinned[..., 3])
    X = as_given(kept)
    for name, ask, median in (("answers", answers, 7), ("more_answers", more_answers, 2)):
        if name in kept:
            found, pinned = ask(model, X), kept[name]
            if not has_backbone:
                pinned[:, median] = in_the_same_gap(model.predict_dist(X), found[:, median], pinned[:, median])
            np.testing.assert_allclose(found, pinned, tolerance, tolerance)
    return None


@pytest.mark.filterwarnings("ignore::tailwise.TailwiseWarning")
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_it_answers_as_it_did(path):
    if path.stem[2:] in ("dense", "tuned_images") and version("transformers").startswith("4."):
        pytest.skip("saved under Transformers 5, whose ViT has other hidden states and other names for its weights")
    assert_answers_as_it_did(opened(path), path)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("links-*.npz")), ids=lambda path: path.stem)
def test_raw_outputs_mean_what_they_did(path):
    now = link_answers()
    for method, expected in arrays_in(path).items():
        kept = np.delete(np.arange(len(expected)), IN_A_GAP.get(method, []))
        rtol = 3e-5 if method.startswith("count") else 1e-6
        np.testing.assert_allclose(now[method][kept], expected[kept], rtol=rtol, atol=1e-9, err_msg=method)


@pytest.mark.parametrize("path", [path for path in MODELS if path.stem[2:] in TUNABLE], ids=lambda path: path.stem)
@pytest.mark.parametrize("saved_again", [False, True])
def test_it_owes_nothing_to_what_may_be_tuned(path, saved_again, monkeypatch, tmp_path):
    if saved_again:
        opened(path).save(tmp_path / path.name)
    for family in {base for part in PARTS.values() for base in part.__mro__ if "intercept" in vars(base)}:
        monkeypatch.setattr(family, "intercept", lambda *_: [9.0, 9.0])
    for name, value in TUNED.items():
        monkeypatch.setattr(f"tailwise.{name}", value)
    assert_answers_as_it_did(opened(tmp_path / path.name if saved_again else path), path)


def test_inspect_gives_the_format_of_the_file(run):
    opened(FOLDER / "1-l1.tailwise").save("again")
    formats = [json.loads(run("inspect", path, "--json")[1])["format"] for path in (FOLDER / "1-l1.tailwise", "again")]
    assert formats == [1, FORMAT]


def test_every_released_format_has_its_models():
    for number in range(1, FORMAT if "dev" in tailwise.__version__ else FORMAT + 1):
        assert (FOLDER / f"links-{number}.npz").exists()
        assert all((FOLDER / f"{number}-{name}.tailwise").exists() for name, *_ in cases(number))


def test_the_models_cover_every_tag_and_every_released_family():
    tags, methods = set(), ""
    for path in MODELS:
        model = opened(path)._fitted if path in FORECASTERS else opened(path)._model
        tags |= set(re.findall(r'"@": "(\w+)"', json.dumps(codec.encode(model, {}))))
        methods += f" {getattr(model, 'method', '')}"
    assert tags - {"array", "map", "float"} == set(codec._classes(True)) - {
        "guide"
    }  # whose fields output_names.txt pins
    released = {name for name, part in PARTS.items() if issubclass(part, Family)}
    assert released | {"mixture", "zero_inflated", "heads", "uvote"} <= set(re.findall(r"\w+", methods))
