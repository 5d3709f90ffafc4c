"""Pretrained Transformers models, by name or folder, pinned to the revision that a fit used."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from tailwise._encoders.media.backbone import Backbone, Body
from tailwise._encoders.media.frozen_blocks import FrozenBlocks
from tailwise._encoders.media.store import Store
from tailwise._utils import InputError, require
from tailwise._utils.devices import seeded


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
    """Each kind of image processor has settings and defaults of its own, so see what it does to plain colours."""
    pillow = require("PIL.Image", "media", "reading images")
    plain = [pillow.new("RGB", (256, 256), colour) for colour in ("black", "white", "red")]
    x = np.asarray(processor(images=plain, return_tensors="pt")["pixel_values"]).astype(float)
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
        with quiet_library(self.name) as transformers, seeded(0, torch.device("cpu")):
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


class PretrainedBody(Body):
    model: Any
    n_layers_read: ClassVar[int]

    def __init__(self, source: Pretrained) -> None:
        super().__init__()
        self._source = source
        self._frozen: FrozenBlocks | None = None

    def train_only_last(self, n_blocks: int) -> None:
        super().train_only_last(n_blocks)
        blocks = self.blocks()
        if frozen := blocks[:-n_blocks]:
            depths = spaced(range(len(blocks) + 1), self.n_layers_read)
            store = Store((str(self._source), len(frozen), depths), active=True, folder="blocks")
            self._frozen = FrozenBlocks(self.model, frozen, depths, store)

    def _run(self, inputs: dict[str, torch.Tensor], recurs: bool = True, **options: Any) -> Any:
        """The model's output, with every hidden state. `recurs` says whether these very inputs may come again."""
        if self._frozen is not None and recurs and self.device.type == "cpu":
            return self._frozen(inputs, output_hidden_states=True, **options)
        return self.model(**inputs, output_hidden_states=True, **options)

    def blocks(self) -> list[torch.nn.Module]:
        """The list of modules that holds the most weights."""
        lists = [module for module in self.model.modules() if isinstance(module, torch.nn.ModuleList)]
        return list(max(lists, key=lambda modules: sum(p.numel() for p in modules.parameters()), default=[self.model]))

    def train(self, mode: bool = True) -> Self:
        """The projection would magnify dropout's noise, and small batches would spoil the model's own statistics."""
        super().train(mode)
        self.model.eval()
        return self


def spaced(states: Any, count: int) -> list[Any]:
    """Evenly deep layers, ending with the last. The middle ones often know what the last has thrown away."""
    last = len(states) - 1
    return [states[depth] for depth in sorted({round(last * step / count) for step in range(1, count + 1)})]


@dataclass(frozen=True)
class PretrainedBackbone(Backbone):
    source: Pretrained

    @property
    def title(self) -> str:
        return str(self.source)

    @property
    def pretrained(self) -> bool:
        return True

    def moved(self, folder: str) -> Self:
        source = Pretrained.find(folder)
        if not self.source.is_copied_in(source):
            raise InputError(f"the model was fitted with {self.source}, and {source} is another encoder.")
        return replace(self, source=source)
