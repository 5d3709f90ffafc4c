"""A model file is untrusted: whatever is done to it, it opens as a working model or gives one clear error."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import BRIEF, QUICK, counts

from tailwise import CountRegressor, InputError, load
from tailwise._persistence.integrity import checksum
from tailwise._persistence.migrations import FORMAT

X, Y = counts(120)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "m"
    CountRegressor(**QUICK).fit(X, Y).calibrate(X, Y, by="kind").save(path)
    return path


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json")), safetensors.numpy.load(archive.read("arrays.safetensors"))


def packed(document, arrays, extra=(), sealed=True):
    if sealed:
        document = document | {"checksum": checksum([document.get("content"), document.get("description")], arrays)}
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("model.json", json.dumps(document, indent=1))
        archive.writestr("arrays.safetensors", safetensors.numpy.save(arrays))
        for name in extra:
            archive.writestr(name, "")
    return data.getvalue()


def opened(path, data):
    path.with_name("altered").write_bytes(data)
    return load(path.with_name("altered"))


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node[:2]) if isinstance(node, list) else ():
        yield node, key
        yield from places(child)


def test_it_is_json_and_safetensors_alone(path):
    assert zipfile.ZipFile(path).namelist() == ["model.json", "arrays.safetensors"]
    assert parts(path)[0]["format"] == FORMAT


@given(st.floats(0, 1, exclude_max=True))
def test_truncated(path, share):
    with pytest.raises(InputError, match="not a whole tailwise model"):
        opened(path, path.read_bytes()[: int(share * path.stat().st_size)])


@given(st.data())
def test_a_flipped_bit_is_found_or_harmless(path, data):
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(-150, 150) | st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        model = opened(path, content)
    except InputError:
        return
    np.testing.assert_array_equal(model.predict(X[:5]), load(path).predict(X[:5]))


@settings(max_examples=150)
@given(st.data())
@pytest.mark.filterwarnings("ignore")
def test_a_rewritten_value_is_refused_or_still_answers(path, data):
    document, arrays = parts(path)
    node, key = data.draw(st.sampled_from(list(places(document))))
    node[key] = data.draw(
        st.sampled_from([None, -1, 0, 10**12, "os.system", [], {"@": "eval"}, {"@": "array", "key": "0"}])
    )
    try:
        model = opened(path, packed(document, arrays))
        low, high = model.predict_interval(X[:3]).T
    except InputError:
        return
    assert ((low >= 0) & (low <= high)).all() and np.isfinite([low, model.predict(X[:3])]).all()


def test_the_file_holds_the_settings_of_the_fit(path):
    load(path).set_params(method="l1", effort="high").save(path.with_name("changed"))
    assert load(path.with_name("changed")).get_params() == load(path).get_params()


def test_any_changed_number_is_refused(path):
    document, arrays = parts(path)
    np.testing.assert_array_equal(
        opened(path, packed(document, arrays, sealed=False)).predict(X), load(path).predict(X)
    )
    numbers = [(node, key) for node, key in places(document["content"]) if type(node[key]) is float]
    for node, key in numbers[::4] + [(arrays, key) for key in list(arrays)[::8] if arrays[key].size]:
        before = node[key]
        node[key] = np.asarray(before + 1) if isinstance(before, np.ndarray) else before + 1
        with pytest.raises(InputError, match="does not match its checksum"):
            opened(path, packed(document, arrays, sealed=False))
        node[key] = before


@pytest.mark.parametrize("name", ["scale", "deviation", "factor", "stride", "resolution"])
def test_a_negative_scale_is_refused_in_format_1_too(name, tmp_path):
    document, arrays = parts(Path(__file__).parents[1] / "models" / "1-continuous.tailwise")
    next(node for node, key in places(document) if key == name)[name] *= -1
    with pytest.raises(InputError, match=f"the {name} of its .* is negative"):
        opened(tmp_path / "m", packed(document, arrays, sealed=False))


@pytest.mark.parametrize("bounds", [np.array([0, 99]), (np.int8(0), np.inf)])
def test_numpy_values_are_settings_and_the_json_is_strict(bounds, tmp_path):
    whole = {name: np.int64(1) for name in ("n_members", "n_threads", "random_state")}
    settings = whole | {"dense": np.False_, "invalid": np.float32("nan"), "category": np.array([2])}
    model = CountRegressor(np.str_("poisson" + BRIEF), bounds=bounds, effort=np.str_("low"), **settings).fit(X, Y)
    model.save(tmp_path / "m")
    json.loads(zipfile.ZipFile(tmp_path / "m").read("model.json"), parse_constant=pytest.fail)
    loaded = load(tmp_path / "m")
    assert loaded.bounds == tuple(bounds) and loaded.category == [2]
    np.testing.assert_array_equal(loaded.predict_interval(X, np.float32(0.5)), model.predict_interval(X, 0.5))


def test_a_newer_format_asks_for_an_upgrade(path):
    with pytest.raises(InputError, match=rf"format {FORMAT + 1}.*Upgrade"):
        opened(path, packed({"format": FORMAT + 1}, {}))


def test_nothing_is_unpacked(path):
    opened(path, packed(*parts(path), extra=["../escaped", "inside"]))
    assert not list(path.parents[1].rglob("escaped")) + list(path.parent.rglob("inside"))
