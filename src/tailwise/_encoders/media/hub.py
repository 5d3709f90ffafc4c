"""Pretrained Transformers models, by name or folder, pinned to the revision that a fit used."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from tailwise._encoders.media.backbone import Backbone, Body
from tailwise._utils import InputError, require
from tailwise._utils.devices import seeded


def _folder_revision(folder: Path) -> str:
    summed = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            summed.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{summed.hexdigest()[:32]}"


@contextmanager
def _library(name: str) -> Iterator[Any]:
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


@dataclass(frozen=True)
class Pretrained:
    name: str
    revision: str
    """The hub's commit, or a digest of a folder's weights."""

    @classmethod
    def find(cls, given: str) -> Self:
        """`given` is a folder, a name, or name@revision."""
        if Path(given).is_dir():
            return cls(str(Path(given).resolve()), _folder_revision(Path(given)))
        name, _, revision = given.partition("@")
        with _library(given) as transformers:
            config = transformers.utils.cached_file(name, "config.json", revision=revision or None)
        return cls(name, Path(config).parent.name)

    @property
    def _where(self) -> dict[str, Any]:
        if not self.revision.startswith("sha256:"):
            return {"revision": self.revision}
        if not Path(self.name).is_dir() or _folder_revision(Path(self.name)) != self.revision:
            raise InputError(
                f"the model was fitted with the encoder in {self.name}, which is gone or has changed. "
                "Name a copy of that folder with --encoder, or with load(path, encoder=...)."
            )
        return {}

    def config(self) -> Any:
        with _library(self.name) as transformers:
            return transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False, **self._where)

    def model(self) -> Any:
        """No code from the hub is run, and no pickle is opened."""
        options = {"trust_remote_code": False, "use_safetensors": True}
        with _library(self.name) as transformers, seeded(0, torch.device("cpu")):
            return transformers.AutoModel.from_pretrained(self.name, **options, **self._where).float().eval()

    def tokenizer(self) -> Any:
        with _library(self.name) as transformers:
            return transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False, **self._where)

    def image_statistics(self) -> tuple[list[float], list[float]] | None:
        """The mean and deviation of each colour, which the model expects to be divided out."""
        with _library(self.name) as transformers:
            try:
                config = transformers.ImageProcessingMixin.get_image_processor_dict(self.name, **self._where)[0]
            except OSError:
                return None
        return (config["image_mean"], config["image_std"]) if config.get("image_mean") else None

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"


class PretrainedBody(Body):
    model: Any

    def blocks(self) -> list[torch.nn.Module]:
        """The list of modules that holds the most weights."""
        lists = [module for module in self.model.modules() if isinstance(module, torch.nn.ModuleList)]
        return list(max(lists, key=lambda modules: sum(p.numel() for p in modules.parameters()), default=[self.model]))

    def train(self, mode: bool = True) -> Self:
        """The projection would magnify dropout's noise, and small batches would spoil the model's own statistics."""
        super().train(mode)
        self.model.eval()
        return self


def spaced(states: Any, count: int) -> list[torch.Tensor]:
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
        if source.revision != self.source.revision:
            raise InputError(f"the model was fitted with {self.source}, and {source} is another encoder.")
        return replace(self, source=source)
