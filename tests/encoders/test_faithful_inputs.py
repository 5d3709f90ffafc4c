"""An encoder gets what it expects, from files as they are really stored."""

import json
import shutil
import struct
import unicodedata
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pictures
import pytest
import torch
import transformers
from PIL import Image
from tables import BRIEF, QUICK

from tailwise import InputError, Regressor, TailwiseWarning
from tailwise._data.hashing import digest
from tailwise._data.media.files import File
from tailwise._data.media.items import objects
from tailwise._encoders.media.backbone import BackboneRequest
from tailwise._encoders.media.custom import CustomBackbone
from tailwise._encoders.media.framing import Framing
from tailwise._encoders.media.hub import Pretrained
from tailwise._encoders.media.text import DEFAULT, TextBackbone
from tailwise._encoders.media.vision import VisionBackbone
from tailwise._methods.settings import Media

PHOTOS = objects(np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8))


def request(encoder=None, kind="image"):
    return BackboneRequest("a", kind, encoder, Media(size=32), "continuous", False)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"image_processor_type": "MobileViTImageProcessor"}, lambda x: x[:, ::-1] / 255),
        ({"do_normalize": False}, lambda x: x / 255),
        ({"image_processor_type": "Unheard", "do_normalize": False}, lambda x: x / 255),
        ({"do_rescale": False}, lambda x: (x - 0.25) / 0.5),
        ({}, lambda x: (x / 255 - 0.25) / 0.5),
    ],
)
def test_the_image_processor_is_obeyed(settings, expected, tmp_path):
    usual = {"image_processor_type": "ViTImageProcessor", "image_mean": [0.25] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(usual | settings))
    body = VisionBackbone.choose(request(pictures.image_encoder(tmp_path)), PHOTOS).build(None).eval()
    seen = []
    body.model.register_forward_pre_hook(lambda _, __, given: seen.append(given["pixel_values"]), with_kwargs=True)
    body(PHOTOS)
    np.testing.assert_allclose(seen[0], expected(np.stack(PHOTOS).transpose(0, 3, 1, 2)), rtol=1e-4, atol=1e-5)


def test_a_masked_autoencoder_sees_every_patch_in_its_place(tmp_path):
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    transformers.ViTMAEModel(transformers.ViTMAEConfig(image_size=32, patch_size=8, **sizes)).save_pretrained(tmp_path)
    body = VisionBackbone.choose(request(tmp_path), PHOTOS).build(None).eval()
    marked = PHOTOS[0].copy()
    marked[8:16, 24:] = 255
    change = (body.maps([marked])[-1] - body.maps(PHOTOS[:1])[-1]).abs().sum(1)
    assert change.shape == (1, 4, 4) and change.argmax() == 7


def test_ten_bits_in_sixteen_keep_every_shade(tmp_path):
    shades = np.arange(1024, dtype=np.uint16).reshape(32, 32)
    Image.fromarray(shades).save(tmp_path / "a.png")
    items = objects([File(tmp_path, "a.png"), shades, np.stack([shades] * 3, 2)])
    x, _ = Framing.fit(request(), items).batch(items, torch.device("cpu"), augment=False)
    np.testing.assert_allclose(x, np.broadcast_to(shades / 1023, (3, 3, 32, 32)), atol=1e-6)


def test_colour_files_whose_depth_is_lost_draw_a_warning(tmp_path):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(b"\0" + b"\3\xff" * 3)]
    framed = (struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in [*chunks, b"IEND"])
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    with pytest.warns(TailwiseWarning, match="16-bit colour"):
        Framing.fit(request(), objects([File(tmp_path, "a.png")]))


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_an_accented_name_is_found_however_it_is_stored(form, tmp_path):
    stored = unicodedata.normalize(form, "café.png")
    (tmp_path / stored).write_bytes(b"here")
    stand_in = "x" * len(stored.encode())
    for path, name in (("flagged.zip", stored), ("plain.zip", stand_in)):
        with zipfile.ZipFile(tmp_path / path, "w") as archive:
            archive.writestr(f"photos/{name}", b"here")
    plain = tmp_path / "plain.zip"
    plain.write_bytes(plain.read_bytes().replace(stand_in.encode(), stored.encode()))
    for root in (tmp_path, tmp_path / "flagged.zip", plain):
        assert {File(root, name).read() for name in ("caf\u00e9.png", "cafe\u0301.png")} == {b"here"}


def test_a_module_in_bfloat16_fits():
    module = torch.nn.Linear(1, 4).bfloat16()
    X = np.arange(40.0)[:, None]
    assert np.isfinite(Regressor("l1" + BRIEF, encoder=module, **QUICK).fit(X, X[:, 0]).predict(X)).all()
    assert digest(module) != digest(torch.nn.Linear(1, 4).bfloat16())


def test_raw_columns_keep_their_digits_under_mixed_precision():
    module = torch.nn.Linear(1, 1)
    years = np.arange(2001.0, 2005)[:, None]
    body = CustomBackbone.choose(request(module, "array"), objects(years)).build(module)
    with torch.autocast("cpu", torch.bfloat16):
        found = body(objects(years))
    assert torch.equal(found, module(torch.tensor(years).float()))


def test_a_local_copy_stands_in_for_an_encoder_by_name(tmp_path, monkeypatch):
    backbone = TextBackbone(Pretrained.find(DEFAULT), 64, False, 0)
    copy = shutil.copytree(Path(transformers.utils.cached_file(DEFAULT, "config.json")).parent, tmp_path / "copy")
    of_format_1 = replace(backbone, source=replace(backbone.source, digest=None))
    assert of_format_1.moved(str(copy)).source.name == str(copy)
    monkeypatch.setattr("transformers.utils.cached_file", None)  # as when offline
    assert backbone.moved(str(copy)).source.name == str(copy)
    with pytest.raises(InputError, match="another encoder"):
        backbone.moved(pictures.text_encoder(tmp_path / "other"))
