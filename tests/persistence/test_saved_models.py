"""Models saved by earlier releases, which must open whole and answer as they did."""

import re
import zipfile

import numpy as np
import pytest
from models.make import FOLDER, answers, as_given, cases, link_answers, more_answers, own_encoder

import tailwise
from tailwise._methods.families.base import Family
from tailwise._methods.registry import PARTS
from tailwise._persistence.archive import FORMAT

MODELS = sorted(FOLDER.glob("*.tailwise"))


def opened(path):
    return tailwise.load(path, encoder=own_encoder(path.stem.partition("-")[2]))


def assert_answers_as_it_did(model, path):
    kept = np.load(path.with_suffix(".npz"))
    has_backbone = any(column.sources for column in model._model.schema.used)
    tolerance = 2e-3 if has_backbone else 1e-6  # backbones run in float32
    np.testing.assert_allclose(answers(model, as_given(kept)), kept["answers"], tolerance, tolerance)
    if "more_answers" in kept:
        np.testing.assert_allclose(more_answers(model, as_given(kept)), kept["more_answers"], tolerance, tolerance)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_it_answers_as_it_did(path):
    assert_answers_as_it_did(opened(path), path)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("links-*.npz")), ids=lambda path: path.stem)
def test_raw_outputs_mean_what_they_did(path):
    now = link_answers()
    for method, expected in np.load(path).items():
        np.testing.assert_allclose(now[method], expected, rtol=1e-6, atol=1e-9, err_msg=method)


def test_the_current_format_has_its_models():
    assert all((FOLDER / f"{FORMAT}-{name}.tailwise").exists() for name, *_ in cases())
    documents = "".join(zipfile.ZipFile(path).read("model.json").decode() for path in MODELS)
    used = set(re.findall(r"[a-z0-9_]+", " ".join(re.findall(r'"method": "([^"]*)"', documents))))
    assert {name for name, part in PARTS.items() if issubclass(part, Family)} <= used
