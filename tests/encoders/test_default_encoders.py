"""The real default encoders, which download by name."""

import itertools

import numpy as np
import pandas as pd
from pictures import squares
from tables import QUICK

from tailwise import CountRegressor, Regressor


def test_text():
    things = ["guitar", "cable", "pedal", "amp", "stand", "tuner", "case", "strap", "capo", "pick"]
    opinions = {
        "awful": 1,
        "terrible": 1,
        "broken": 1,
        "useless": 1,
        "great": 5,
        "superb": 5,
        "lovely": 5,
        "perfect": 5,
    }
    rows = [(f"This {thing} is {word}.", stars) for thing, (word, stars) in itertools.product(things, opinions.items())]
    X, y = pd.DataFrame(rows, columns=["text", "y"])[["text"]], [stars for _, stars in rows]
    model = Regressor(text="text", **QUICK).fit(X, y)
    bad, good = model.predict(pd.DataFrame({"text": ["This drum is horrible.", "This drum is wonderful."]}))
    assert good > bad + 1.5
    assert model.ood_score(pd.DataFrame({"text": ["And God called the firmament Heaven."]}))[0] > 0.9
    assert len(model._model.encoders[0].backbone.source.revision) == 40


def test_images():
    X, y = squares(100)
    model = CountRegressor("auto+media(size=56)", image=0, **QUICK).fit(X[:80], y[:80])
    assert np.corrcoef(model.predict(X[80:]), y[80:])[0, 1] > 0.7
