"""Add the models that this folder lacks for the installed release's format, each with its answers.

Run it when a release is made. No file is ever rewritten.
"""

import io
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from pictures import clouds, image_encoder, squares, text_encoder, texts
from series import sales
from tables import amounts, counts, surface

from tailwise import Compound, CountRegressor, Forecaster, Regressor, load, nn
from tailwise._persistence.integrity import checksum

FOLDER = Path(__file__).parent
TEXT_ENCODER = FOLDER / "encoders" / "bert"
IMAGE_ENCODER = FOLDER / "encoders" / "vit"

CONTINUOUS_METHODS = ["l1", "l2", "bmc", "gai", "laplace", "logistic", "gaussian", "beta_gaussian"]
CONTINUOUS_METHODS += ["faithful_gaussian", "natural_gaussian", "log_normal", "gaussian+mixture", "hurdle"]
CONTINUOUS_METHODS += ["l1+heads", "uvote(vote=inverse_scale)", "uvote(uncertainty=false)"]
CONTINUOUS_METHODS += ["rrt+lds+fds+ranksim", "inv+laplace+uncalibrated", "denseweight"]
COUNT_METHODS = ["poisson", "negative_binomial", "double_poisson", "ddpn", "uvote+ddpn", "logistic+uncalibrated"]
COUNT_METHODS += ["negative_binomial+mixture+zero_inflated"]

SINCE_FORMAT_2 = {
    "gamma": (Regressor, "gamma+tails", {}),
    "weibull": (Regressor, "weibull", {"event": "ended"}),
    "linear": (Regressor, "log_normal+tails+linear", {"increasing": "a"}),
    "monotone": (Regressor, "log_normal+mixture+tails+trees", {"increasing": ["a", "kind"], "decreasing": "b"}),
    "binomial": (CountRegressor, "binomial", {"trials": "seats"}),
    "beta_binomial": (CountRegressor, "beta_binomial", {"trials": "seats"}),
    "flexible_binomial": (CountRegressor, "auto", {"trials": "seats"}),
}


def rich(X):
    k = np.arange(len(X))
    days = (pd.Timestamp("2024-01-01") + pd.to_timedelta(k * 37 % 400, "D")).strftime("%Y-%m-%d")
    return X.assign(years=0.5 + k % 4, shop=[f"s{shop % 40}" for shop in k], day=days, b=X["b"].mask(k % 9 == 0))


def every_kind_of_column(X):
    k = np.arange(len(X))
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 42)).round(2)).add_prefix("noise")
    return X.assign(open=k % 3 == 0, clock=[f"{hour % 24}:30" for hour in k], same=1).join(noise)


def own_encoder(name):
    """What `load` must be given for this case, if anything."""
    torch.manual_seed(0)
    encoders = {
        "own_table": torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh()),
        "own_images": torch.nn.Sequential(torch.nn.Conv2d(3, 2, 6, 6), torch.nn.ReLU()),
    }
    encoders |= dict.fromkeys(["tuned_text", "pairs"], TEXT_ENCODER)
    return (encoders | dict.fromkeys(["tuned_images", "dense"], IMAGE_ENCODER)).get(name)


def cases(number):
    X, y = counts(200)
    Z, z = amounts(200)
    words, stars = texts(40)
    images, n_squares = squares(24)
    points, stretch = clouds(24)
    yield "count", CountRegressor(exposure="years"), rich(X), y
    yield "continuous", Regressor(bounds=(0, None)), rich(Z), z
    yield "uvote", Regressor("uvote"), Z, z
    yield "images", CountRegressor("ddpn+media(size=28)", image=0), images, n_squares
    yield "text", Regressor(text="text"), words, stars
    yield "points", Regressor(points=0), np.array([cloud[:10] for cloud in points]), stretch
    for method in CONTINUOUS_METHODS:
        yield file_name(method), Regressor(method), Z, z * (Z["b"] > -0.5) if method == "hurdle" else z
    for method in COUNT_METHODS:
        yield file_name(method), CountRegressor(method), X, y
    yield "exposed_amount", Regressor(exposure="years"), rich(Z), z * (Z["b"] > 0)
    yield "exposed_ddpn", CountRegressor("ddpn", exposure="years"), rich(X), y
    yield "rating", Regressor(bounds=(0.5, 3)), Z, (2 * z).round().clip(1, 6) / 2
    yield "wide", Regressor(), every_kind_of_column(Z), z
    yield "own_table", Regressor(category="kind"), Z, z
    yield "own_images", Regressor("gaussian+media(size=24)", image=0), images, n_squares
    yield "resnet", Regressor("l2", image=0, encoder="resnet10"), images, n_squares
    yield "tuned_text", Regressor(text="text", finetune=1), words, stars
    yield "pairs", Regressor(text_pair=("text", "other")), words.assign(other=texts(40, 1)[0]["text"]), stars
    yield "tuned_images", CountRegressor("auto+media(size=24)", image=0, finetune="all"), images, n_squares
    small = images[:, ::6, ::6]
    yield "dense", Regressor("laplace+media(size=16)", image=0, dense=True), small, small[..., 0] / 100
    if number < 2:
        return
    for name, (kind, method, settings) in SINCE_FORMAT_2.items():
        table = Z.assign(
            ended=z < 3, seats=40, kind=pd.Categorical(Z["kind"], ["w", "v", "u"], ordered=name == "monotone")
        )
        yield (
            name,
            kind(method, **settings),
            table,
            y if kind is CountRegressor else z.clip(max=3 if name == "weibull" else np.inf),
        )
    rng = np.random.default_rng(0)
    X, y = counts(1500)
    wild = np.floor(y * (1 + rng.pareto(1.5, 1500)) ** (rng.random(1500) < 0.05))
    yield "wild_count", CountRegressor("poisson+tails"), X, wild
    neighbours = pd.DataFrame(rng.normal(size=(650, 6)).repeat(2, 0) + 0.001 * rng.normal(size=(1300, 6))).add_prefix(
        "c"
    )
    yield "neighbours", Regressor(), neighbours, rng.normal(size=650).repeat(2) + 0.1 * rng.normal(size=1300)
    if number < 3:
        return
    yield "constrained", Regressor(increasing="a"), Z, (z * (Z["b"] > -0.5)).mask(Z["b"] > 0.8, 2.0)
    limited = Z.assign(ended=z < 3, excess=0.2 * z.clip(max=1))
    yield "limited", Regressor(event="ended", entry="excess"), limited, z.clip(max=3)
    yield "signed", Regressor(), Z, z - 2
    yield "updated", CountRegressor(), X, y
    yield "experts", Regressor(), *surface(300)


def forecasters():
    """Each with its history and its future."""
    table = sales(4, 75).drop(columns="rate")
    table = table.assign(visits=table["y"] + 1.5, hours=1 + table.index % 2, sold_out=table["y"] > 100)
    for name, y, settings in [
        ("count", table["y"], {"censored": "sold_out"}),
        ("amount", 1.5 * table["y"], {"exposure": "hours", "increasing": "promo"}),
        ("signed", np.log(table["y"] + 1) - 3, {}),
    ]:
        model = Forecaster("t", 5, series="id", known="promo", n_members=2, random_state=0, n_threads=1, **settings)
        rows = table.assign(y=y.where(table["t"] < "2024-03-11"), t=table["t"].dt.strftime("%Y-%m-%d"))
        yield name, model.set_params(method="auto+training(width=8,epochs=12)", effort="low"), rows


def forecast_answers(model, table):
    return model.forecast(table).to_frame([0.001, 0.999]).select_dtypes("number").to_numpy()


def compound_answers(model, X):
    terms = {"deductible": 0.2, "limit": 4}
    total = model.predict_total(X, **terms)
    return np.r_[model.predict(X), model.predict(X, **terms), model.predict_dist(X, **terms).sf(1), total.ppf(0.995)]


def file_name(method):
    return method.translate(str.maketrans("+(=", "___", ")"))


def as_given(kept):
    return kept["array"] if "array" in kept else pd.read_json(io.StringIO(str(kept["table"])), dtype=False)


def answers(model, X):
    points = [model.predict(X), model.predict(X, point="mean"), model.predict_uncertainty(X).total, model.ood_score(X)]
    ranges = [model.predict_interval(X), model.predict_quantiles(X, [0.1, 0.5, 0.9])]
    return np.concatenate([np.stack(points, -1), *ranges], -1)


def more_answers(model, X):
    points = [model.predict(X, point="mode"), model.predict(X, point="vote"), model.predict(X, rare_focus=0.5)]
    return np.concatenate([np.stack(points, -1), model.predict_quantiles(X, [0.001, 0.999])], -1)


def questions(X):
    """Ordinary rows and, of a table, some that lie far outside it."""
    if not isinstance(X, pd.DataFrame):
        return {"array": X[:8]}
    if "a" not in X:
        return {"table": X[:8].to_json()}
    far = X[:4].assign(a=[-1e6, -9, 9, 1e6], b=[0, 40, -40, 0], kind="new")
    return {"table": pd.concat([X[:8], far], ignore_index=True).to_json()}


def link_answers():
    """What each method makes of given raw outputs, out past the limits of its link, and where its head starts."""
    results = {}
    for kind, methods, table in (("continuous", CONTINUOUS_METHODS, amounts), ("count", COUNT_METHODS, counts)):
        for method in ["auto", *(method for method in methods if "rrt" not in method)]:
            head = nn.Head(1, table(200)[1], method, kind)
            start = head(torch.zeros(1, 1)).detach()
            steps = np.random.default_rng(0).choice([-40, -6, -1, 0, 1, 6, 40], (30, *start.shape[1:]))
            raw = torch.from_numpy(steps).double()
            points = [head.predict(raw, "vote"), head.predict(raw, "mean"), head.predict(raw, "median")]
            results[f"{kind} {method}"] = np.concatenate([start.ravel(), *points])
    return results


def shrink(path):
    """Drop this folder's path from a model, and repeat a few values through its large arrays so that they deflate."""
    with zipfile.ZipFile(path) as archive:
        document = json.loads(archive.read("model.json").decode().replace(json.dumps(f"{FOLDER.resolve()}/")[1:-1], ""))
        arrays = safetensors.numpy.load(archive.read("arrays.safetensors"))
    for key, array in arrays.items():
        if array.ndim == 4 and array.size > 4000:
            arrays[key] = np.resize(array.ravel()[:251], array.shape)
    document["checksum"] = checksum([document["content"], document["description"]], arrays)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {
            "model.json": json.dumps(document),
            "arrays.safetensors": safetensors.numpy.save(arrays),
        }.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def current_format():
    with tempfile.TemporaryDirectory() as scratch:
        Regressor("l1", effort="low").fit(*amounts(9)).save(f"{scratch}/model")
        with zipfile.ZipFile(f"{scratch}/model") as archive:
            return json.loads(archive.read("model.json"))["format"]


def main():
    for folder, make in ((TEXT_ENCODER, text_encoder), (IMAGE_ENCODER, image_encoder)):
        if not folder.exists():
            make(folder)
    number = current_format()
    for name, model, X, y in cases(number):
        path = FOLDER / f"{number}-{name}.tailwise"
        if path.exists():
            continue
        takes_no_settings = "linear" in model.method or name == "experts"
        method = model.method if takes_no_settings else f"{model.method}+training(width=8,epochs=12)"
        model.set_params(method=method, n_members=2, random_state=0, n_threads=1)
        model.set_params(encoder=own_encoder(name) or model.encoder).fit(X, y)
        if name in ("continuous", "rating", "monotone"):
            model.calibrate(X, y, by="kind")
        if name == "updated":
            model.update(X, 2 * y)
        model.save(path)
        shrink(path)
        model = load(path, encoder=own_encoder(name))
        rows = questions(X)
        kept = {"answers": answers(model, as_given(rows)), "more_answers": more_answers(model, as_given(rows))}
        np.savez_compressed(path.with_suffix(".npz"), **kept, **rows)
    for name, model, table in forecasters():
        if not (path := FOLDER / f"{number}-forecast_{name}.tailwise").exists():
            kept = {"table": table.to_json()}
            model.fit(as_given(kept), "y").save(path)
            np.savez_compressed(path.with_suffix(".npz"), answers=forecast_answers(load(path), as_given(kept)), **kept)
    if number >= 3 and not (path := FOLDER / f"{number}-compound.tailwise").exists():
        Compound(*(load(FOLDER / f"{number}-{name}.tailwise") for name in ("count", "gamma"))).save(path)
        kept = {"table": rich(counts(200)[0])[:8].assign(ended=True, seats=40).to_json()}
        np.savez_compressed(path.with_suffix(".npz"), answers=compound_answers(load(path), as_given(kept)), **kept)
    if not (FOLDER / f"links-{number}.npz").exists():
        np.savez_compressed(FOLDER / f"links-{number}.npz", **link_answers())


if __name__ == "__main__":
    main()
