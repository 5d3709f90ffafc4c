"""Models saved by earlier releases, which must open whole and answer as they did."""

import numpy as np
import pytest
from models.make import FOLDER, answers, as_given, cases

import tailwise
from tailwise._saving.archive import FORMAT


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.tailwise")), ids=lambda path: path.stem)
def test_it_answers_as_it_did(path):
    kept = np.load(path.with_suffix(".npz"))
    tolerance = 1e-6 if "table" in kept and "text" not in path.name else 2e-3  # backbones run in float32
    np.testing.assert_allclose(answers(tailwise.load(path), as_given(kept)), kept["answers"], tolerance, tolerance)


def test_the_current_format_has_its_models():
    assert all((FOLDER / f"{FORMAT}-{name}.tailwise").exists() for name, *_ in cases())
