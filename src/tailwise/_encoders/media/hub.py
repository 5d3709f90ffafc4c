"""Pretrained Transformers models, by name or folder, pinned to the revision that a fit used."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tailwise._utils import InputError, require


def _folder_revision(folder: Path) -> str:
    return _digest(folder.glob("*.safetensors"))


def _weight_files(folder: Path) -> list[Path]:
    """Those that Transformers loads. A copy may hold other variants beside them."""
    return [*folder.glob("model.safetensors")] or [*folder.glob("model-*-of-*.safetensors")]


def _digest(paths: Iterable[Path]) -> str:
    summed = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            summed.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{summed.hexdigest()[:32]}"


@contextmanager
def quiet_library(name: str) -> Iterator[Any]:
    """Transformers, kept quiet."""
    transformers = require("transformers", "media", "a pretrained encoder")
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    except InputError:
        raise
    except Exception as error:  # the hub's client raises its HTTP library's own errors too
        raise InputError(
            f"cannot load the encoder {name!r}: {' '.join(str(error).split())[:200]} "
            "Give the name of a Transformers model with safetensors weights, or its folder."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _observed_colours(processor: Any) -> tuple[list[list[float]], bool]:
    """Each kind of image processor has settings and defaults of its own, so see what it does to solid colours."""
    pillow = require("PIL.Image", "media", "reading images")
    solid = [pillow.new("RGB", (256, 256), colour) for colour in ("black", "white", "red")]
    x = np.asarray(processor(images=solid, return_tensors="pt")["pixel_values"]).astype(float)
    black, white, red = x[..., x.shape[-2] // 2, x.shape[-1] // 2].reshape(3, -1)[:, :3]
    if not (white > black).all():
        raise ValueError("it scales each image by itself")
    deviations = 1 / (white - black)
    colours = [[float(f"{value:.6g}") for value in values] for values in (0 - black * deviations, deviations)]
    return colours, bool(((red - black) * deviations).argmax() == 2)


@dataclass(frozen=True)
class Pretrained:
    name: str
    revision: str
    """The hub's commit, or a digest of a folder's weights."""
    digest: str | None = None
    """Of the weights that it loads, by which a copy is known anywhere. Format 1 has none."""

    @classmethod
    def find(cls, given: str) -> Self:
        """`given` is a folder, a name, or name@revision."""
        if Path(given).is_dir():
            folder = Path(given).resolve()
            return cls(str(folder), _folder_revision(folder), _digest(_weight_files(folder)))
        name, _, revision = given.partition("@")
        with quiet_library(given) as transformers:
            config = transformers.utils.cached_file(name, "config.json", revision=revision or None)
        folder = Path(config).parent
        if not (folder / "model.safetensors").exists():
            cls(name, folder.name).model()  # which downloads the weights, or the rest of their shards
        return cls(name, folder.name, _digest(files) if (files := _weight_files(folder)) else None)

    def is_copied_in(self, other: "Pretrained") -> bool:
        if self.revision == other.revision:
            return True
        if self.digest is None and not self.revision.startswith("sha256:"):
            # The hub's client names the commit in what it downloads. Failing that, the original must be at hand.
            notes = Path(other.name).glob(".cache/huggingface/download/model*.safetensors.metadata")
            commits = {note.read_text().partition("\n")[0] for note in notes} or {Path(other.name).name}
            return commits == {self.revision} or other.digest == Pretrained.find(str(self)).digest is not None
        return self.digest == other.digest is not None

    @property
    def where(self) -> dict[str, Any]:
        if not self.revision.startswith("sha256:"):
            return {"revision": self.revision}
        if not Path(self.name).is_dir() or _folder_revision(Path(self.name)) != self.revision:
            raise InputError(
                f"the model was fitted with the encoder in {self.name}, which is gone or has changed. "
                "Name a copy of that folder with --encoder, or with load(path, encoder=...)."
            )
        return {}

    def config(self) -> Any:
        with quiet_library(self.name) as transformers:
            return transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False, **self.where)

    def model(self) -> Any:
        """No code from the hub is run, and no pickle is opened."""
        options = {"trust_remote_code": False, "use_safetensors": True}
        from tailwise._utils.devices import find_device, seeded  # it imports PyTorch

        with quiet_library(self.name) as transformers, seeded(0, find_device("cpu")):
            return transformers.AutoModel.from_pretrained(self.name, **options, **self.where).float().eval()

    def tokenizer(self) -> Any:
        with quiet_library(self.name) as transformers:
            return transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False, **self.where)

    def colour_handling(self) -> tuple[list[list[float]], bool] | None:
        """The means and the deviations that the model expects to be divided out, and whether it takes blue first."""
        with quiet_library(self.name) as transformers:
            try:
                stated = transformers.ImageProcessingMixin.get_image_processor_dict(self.name, **self.where)[0]
            except OSError:
                return None
            try:
                options = {"trust_remote_code": False} | self.where
                return _observed_colours(transformers.AutoImageProcessor.from_pretrained(self.name, **options))
            except (ImportError, OSError, ValueError, KeyError):  # some need torchvision, or code of their own
                if stated.get("do_normalize") is False:
                    return [[0.0] * 3, [1.0] * 3], False
                return ([stated["image_mean"], stated["image_std"]], False) if stated.get("image_mean") else None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"
