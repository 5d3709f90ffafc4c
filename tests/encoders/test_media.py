import io
import json
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pictures
import plyfile
import pytest
import torch
from pictures import clouds, squares, texts
from PIL import Image
from tables import BRIEF, QUICK, noisy_line

import tailwise
from tailwise import CountRegressor, InputError, Regressor, load
from tailwise._data.media import images
from tailwise._data.media.files import File
from tailwise._encoders.media.framing import Framing
from tailwise._encoders.media.text import _TextBody

SMALL = "+media(size=24)"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("encoders")
    made = {"vit": pictures.image_encoder(root / "vit"), "conv": pictures.image_encoder(root / "conv", True)}
    return made | {"bert": pictures.text_encoder(root / "bert")}


def pairs(n, seed=0):
    (first, _), (second, _) = texts(n, seed), texts(n, seed + 50)
    same = np.arange(n) % 2
    return first.assign(other=np.where(same, first["text"], second["text"])), same + 0.1 * np.sin(np.arange(n))


def own_module():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 6, 6), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1))


CASES = {
    "text": (texts, "auto", {"text": "text", "encoder": "bert"}),
    "text, tuned": (texts, "laplace+fds+training(epochs=20)", {"text": "text", "encoder": "bert", "finetune": 1}),
    "pairs": (pairs, "uvote", {"text_pair": ("text", "other"), "encoder": "bert"}),
    "images": (squares, "rrt" + SMALL, {"image": 0, "encoder": "vit"}),
    "images, tuned": (squares, "auto+training(epochs=12)" + SMALL, {"image": 0, "encoder": "conv", "finetune": "all"}),
    "scratch": (squares, "l2+training(epochs=12)", {"image": 0, "encoder": "resnet10"}),
    "points": (clouds, "auto+training(epochs=8)", {"points": 0}),
    "own": (squares, "gaussian", {"image": 0, "encoder": own_module()}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_input_learns_and_is_saved_whole(case, folders, tmp_path):
    table, method, settings = CASES[case]
    given = settings.get("encoder")
    settings = settings | {"encoder": folders.get(given, given)}
    (X, y), (fresh, truth) = table(200), table(60, seed=1)
    state = torch.get_rng_state()
    model = Regressor(method, **settings, **QUICK).fit(X, y)
    assert torch.equal(torch.get_rng_state(), state)
    assert model.score(fresh, truth) > 0.5
    assert tailwise.metrics.coverage(truth, *model.predict_interval(fresh).T) > 0.7

    model.calibrate(fresh, truth).save(tmp_path / "m")
    loaded = load(tmp_path / "m", encoder=own_module() if case == "own" else None)
    for ask in ("predict", "predict_interval", "ood_score"):
        np.testing.assert_allclose(getattr(loaded, ask)(fresh[:7]), getattr(model, ask)(fresh)[:7], atol=2e-3)
    assert bool(loaded._model.encoders[0].weights) == (case not in ("text", "pairs", "images"))


@pytest.mark.parametrize("case", ["text", "images", "points"])
def test_the_unit_of_the_target_makes_no_difference(case, folders):
    table, _, settings = CASES[case]
    X, y = table(60)
    model = Regressor(
        "auto+training(epochs=2)" + SMALL, **settings | {"encoder": folders.get(settings.get("encoder"))}, **QUICK
    )
    np.testing.assert_allclose(model.fit(X, 1e6 * y).predict(X) / 1e6, model.fit(X, y).predict(X), atol=0.01 * y.std())


def test_text_beside_plain_columns_from_the_command_line(run, folders):
    (words, n_good), (X, y) = texts(400), noisy_line(400)
    X.assign(text=words["text"], y=y + n_good).to_csv("t.csv", index=False)
    flags = ("t.csv", "--target", "y", "--text", "text", "--encoder", folders["bert"], "--effort", "low")
    status, out, _ = run("fit", *flags, "--out", "m")
    assert status == 0 and "@sha256:" in out and "frozen" in out
    assert json.loads(run("evaluate", "m", "t.csv", "--json", "--report", "r.html")[1])["pearson"] > 0.88
    assert json.loads(run("compare", *flags, "--methods", "uvote", "--seeds", 1, "--json")[1])["test_rows"] == 80
    assert "column 'text' is read as text" in run("export", "m", "--out", "m.onnx")[2]


def test_each_precision_has_its_own_cached_embeddings(folders, tmp_path, monkeypatch):
    X, y = texts(20, seed=9)
    model = CountRegressor("poisson" + BRIEF + SMALL, text="text", encoder=folders["bert"], **QUICK).fit(X, y)
    expected = model.predict(X, point="mean")
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path))
    with monkeypatch.context() as patch:  # as on a GPU
        patch.setattr("tailwise._encoders.media.vectors.mixed_precision", lambda _: torch.autocast("cpu"))
        assert (model.predict(X, point="mean") != expected).any()
    np.testing.assert_array_equal(model.predict(X, point="mean"), expected)


def test_embeddings_are_cached_and_the_encoder_is_pinned(folders, tmp_path, monkeypatch):
    X, y = texts(50, seed=7)
    folder = shutil.copytree(folders["bert"], tmp_path / "first")
    model = CountRegressor(text="text", encoder=folder, **QUICK).fit(X, y)
    model.save(tmp_path / "m")
    with monkeypatch.context() as patch:
        patch.setattr(_TextBody, "forward", None)
        np.testing.assert_array_equal(
            CountRegressor(text="text", encoder=folder, **QUICK).fit(X, y).predict(X), model.predict(X)
        )

    fresh = texts(3, seed=8)[0].assign(text=["", "dog " * 50_000, None])
    expected = model.predict(fresh)
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path / "empty"))
    folder.rename(tmp_path / "second")
    with pytest.raises(InputError, match="gone or has changed"):
        load(tmp_path / "m").predict(fresh)
    with pytest.raises(InputError, match="another encoder"):
        load(tmp_path / "m", encoder=folders["vit"])
    np.testing.assert_allclose(load(tmp_path / "m", encoder=tmp_path / "second").predict(fresh), expected)


def test_only_the_last_blocks_change(folders):
    model = Regressor("auto+training(epochs=1)", text="text", encoder=folders["bert"], finetune=1, **QUICK).fit(
        *texts(40)
    )
    assert {name.split(".")[3] for name in model._model.encoders[0].weights} == {"1"}


def test_a_module_of_ones_own_reads_a_plain_table(tmp_path):
    X, y = noisy_line(300)
    module = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh())
    before = module[0].weight.clone()
    model = Regressor(encoder=module, category="kind", **QUICK).fit(X, y)
    assert model.score(X, y) > 0.7 and torch.equal(module[0].weight, before)
    model.save(tmp_path / "m")
    with pytest.raises(InputError, match=r"load\(path, encoder=Sequential"):
        load(tmp_path / "m").predict(X)
    with pytest.raises(InputError, match="do not fit"):
        load(tmp_path / "m", encoder=torch.nn.Linear(2, 8)).predict(X)


def test_every_mode_of_image_reads_alike(tmp_path):
    grey = squares(1)[0][0, :, :18, 0]
    upright, exif = Image.fromarray(grey), Image.Exif()
    exif[0x0112] = 6
    forms = {mode: upright.convert(mode) for mode in ("L", "RGB", "RGBA", "LA", "P")}
    for name, image in (forms | {"16": Image.fromarray(grey.astype(np.uint16) * 257)}).items():
        image.save(tmp_path / f"{name}.png")
    upright.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    arrays = [grey, grey / 255, np.stack([grey] * 3), torch.tensor(grey), upright]
    for item in [*(File(tmp_path, path.name) for path in tmp_path.iterdir()), *arrays]:
        np.testing.assert_array_equal(images.pixels(item, 24, 18), np.stack([grey] * 3))


def test_augmentation_keeps_all_that_is_counted():
    corners = np.zeros((28, 28), np.uint8)
    corners[[0, 0, -1, -1], [0, -1, 0, -1]] = 255

    def n_corners(keep_all):
        torch.manual_seed(0)
        x, _ = Framing(28, 28, True, True, keep_all).batch([corners] * 200, torch.device("cpu"), augment=True)
        return (torch.nn.functional.adaptive_max_pool2d(x[:, 0], 2) > 0.05).sum((1, 2))

    assert (n_corners(True) == 4).all() and (n_corners(False) < 4).any()


@pytest.fixture
def photos(run):
    X, y = squares(40)
    Path("photos").mkdir()
    for number, image in enumerate(X):
        Image.fromarray(image).resize((24 + number % 3 * 8, 24)).save(f"photos/{number}.png")
    pd.DataFrame({"file": [f"{number}.png" for number in range(40)], "y": y}).to_csv("t.csv", index=False)
    return (
        "fit",
        "t.csv",
        "--target",
        "y",
        "--image",
        "file",
        "--effort",
        "low",
        "--out",
        "m",
        "--method",
        "auto" + SMALL,
    )


def test_a_folder_and_its_zip_give_one_result(run, photos, folders):
    assert run(*photos, "--encoder", folders["vit"], "--files", "photos")[0] == 0
    for files in ("photos", shutil.make_archive("all", "zip", ".", "photos")):
        assert run("predict", "m", "t.csv", "--files", files, "--out", f"{Path(files).stem}.csv")[0] == 0
    assert Path("all.csv").read_text() == Path("photos.csv").read_text()


def test_a_bad_file_is_named_before_training(run, photos):
    whole, huge = Path("photos/7.png").read_bytes(), io.BytesIO()
    Image.new("1", (10_000, 10_000)).save(huge, "PNG")
    for content, cause in [
        (whole[:80], "truncated"),
        (b"text", "not an image"),
        (huge.getvalue(), "80,000,000 pixels"),
        (None, "is not in"),
    ]:
        Path("photos/7.png").unlink() if content is None else Path("photos/7.png").write_bytes(content)
        status, out, err = run(*photos, "--files", "photos")
        assert (status, out) == (2, "") and "row 8" in err and "'7.png'" in err and cause in err


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r'pip install "\.\[media\]"'):
        Regressor(text="text").fit(*texts(20))


def test_clouds_in_any_order_and_either_format(tmp_path):
    X, y = clouds(40)
    model = Regressor("auto+training(epochs=1)", points=0, files=tmp_path, **QUICK).fit(X, y)
    large = np.random.default_rng(0).normal(size=(3000, 3))
    np.save(tmp_path / "a.npy", large[::-1])
    vertices = np.rec.fromarrays(np.roll(large, 5, 0).T, names="x,y,z")
    plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")]).write(tmp_path / "b.ply")
    found = model.predict(pd.DataFrame({0: [large, "a.npy", "b.ply", large[:1]]}))
    np.testing.assert_allclose(found[1:3], found[0], rtol=1e-5)
    assert np.isfinite(found[3])
    np.save(tmp_path / "code.npy", np.array([{}]))
    for bad, cause in [
        ("code.npy", "allow_pickle|cut short"),
        (np.ones((5, 4)), "4 channels"),
        (large * np.nan, "NaN"),
    ]:
        with pytest.raises(InputError, match=f"row 2.*({cause})"):
            model.predict(pd.DataFrame({0: [large, bad]}))


@pytest.mark.parametrize(
    ("encoder", "method"), [("vit", "uvote+training(epochs=8)"), ("resnet10", "auto+training(epochs=20,batch=2)")]
)
@pytest.mark.slow
def test_dense_regression(run, folders, encoder, method, monkeypatch):
    monkeypatch.setattr("tailwise._data.adapters.PixelAdapter.rows_per_unit", lambda *_: 128)
    X = squares(24)[0][:, :12, :12]
    maps = 1000 + 5 * X[..., 0].astype(np.uint16) + 20 * np.arange(12, dtype=np.uint16)[:, None]
    maps[:, :, :3] = 0
    names = {name: [f"{name}{number}.png" for number in range(24)] for name in ("image", "depth")}
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name, array in zip(names["image"] + names["depth"], [*X, *maps], strict=True):
            with archive.open(name, "w") as file:
                Image.fromarray(array).save(file, "PNG")
    pd.DataFrame(names).to_csv("t.csv", index=False)
    table = ("t.csv", "--files", "all.zip")
    flags = (*table, "--target", "depth", "--image", "image", "--dense", "--effort", "low", "--members", 2)
    flags += ("--encoder", folders.get(encoder, encoder))
    assert run("fit", *flags, "--method", method + SMALL, "--out", "m")[0] == 0
    scores = json.loads(run("evaluate", "m", *table, "--json", *("--report", "r.html") * (encoder == "vit"))[1])
    assert scores["rows"] == 24 * 12 * 9 and scores["mae"] < 0.3 * scores["baseline_mae"]

    assert run("predict", "m", *table, "--out", "p.csv")[0] == 0
    written, model = np.load("p.maps.npz"), load("m")
    assert len(pd.read_csv("p.csv")) == 24 and written["23/sd"].shape == (12, 12)
    np.testing.assert_allclose(model.predict(X[:2])[1], written["1/prediction"], rtol=1e-3)
    assert written["1/prediction"].min() > 700  # the invalid zeros taught nothing
    assert model.predict_interval(X[:2]).shape == (2, 12, 12, 2)
    assert model.predict_dist(X[:2]).mean().shape == (2, 12, 12)
    if encoder == "vit":
        assert "Chart: Maps" in Path("r.html").read_text(encoding="utf-8")
        assert run("compare", *flags, "--methods", "laplace" + BRIEF + SMALL, "--seeds", 1)[0] == 0
        assert run("calibrate", "m", *table, "--out", "m2")[0] == 0


@pytest.mark.parametrize("cure", [None, "groups", "unrelated"])
def test_maps_of_a_video_are_held_out_in_stretches(folders, monkeypatch, recwarn, cure):
    monkeypatch.setattr("tailwise._data.adapters.PixelAdapter.rows_per_unit", lambda *_: 64)
    X = squares(48)[0][:, :8, :8]
    depth = 1000 + 300 * np.sin(np.arange(48) / 6)
    depth = np.random.default_rng(0).permutation(depth) if cure == "unrelated" else depth
    method = "laplace+training(epochs=1)" + SMALL
    model = Regressor(method, image="image", dense=True, encoder=folders["vit"], **QUICK)
    model.fit(
        pd.DataFrame({"image": list(X)}),
        depth[:, None, None] + X[..., 0] / 20,
        groups=np.arange(48) // 5 if cure == "groups" else None,
    )
    assert any("whole stretches" in str(one.message) for one in recwarn) == (cure is None)


def test_frames_of_a_video(folders):
    images, y = squares(260)
    order = np.lexsort((y * np.where(np.arange(260) % 4 % 2, -1, 1), np.arange(260) % 4))  # the count rises and falls
    X = pd.DataFrame({"image": list(images[order]), "frame": np.arange(260)})
    model = CountRegressor("poisson" + BRIEF + SMALL, image="image", encoder=folders["vit"], **QUICK)
    with pytest.warns(tailwise.TailwiseWarning, match="whole stretches"):
        model.fit(X[["image"]], y[order])
    model.set_params(time="frame").fit(X, y[order])
    np.testing.assert_array_equal(*(model.predict(X[:9].assign(frame=at), point="mean") for at in (0, 900)))
