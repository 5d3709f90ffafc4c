"""What the backbones from Transformers share."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch

from tailwise._encoders.media.backbone import Backbone, Body
from tailwise._encoders.media.frozen_blocks import FrozenBlocks
from tailwise._encoders.media.hub import Pretrained
from tailwise._encoders.media.store import Store
from tailwise._utils import InputError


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
