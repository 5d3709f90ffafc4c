"""A model file is untrusted: whatever is done to it, it opens as a working model or gives one clear error."""

import io
import json
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import QUICK, counts

from tailwise import CountRegressor, InputError, load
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


def packed(document, arrays, extra=()):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("model.json", json.dumps(document))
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


def test_a_newer_format_asks_for_an_upgrade(path):
    with pytest.raises(InputError, match=rf"format {FORMAT + 1}.*Upgrade"):
        opened(path, packed({"format": FORMAT + 1}, {}))


def test_nothing_is_unpacked(path):
    opened(path, packed(*parts(path), extra=["../escaped", "inside"]))
    assert not list(path.parents[1].rglob("escaped")) + list(path.parent.rglob("inside"))
