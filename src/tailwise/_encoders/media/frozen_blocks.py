"""A transformer's first blocks, which do not train, run once for each item. After that their outputs are read back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from tailwise._encoders.media.store import Store

_TOLERANCE = 0.02  # of a state's norm


class _Recorded(Exception):
    """The last frozen block has run, and the rest of the model need not."""


class FrozenBlocks:
    """Call it in the model's place. A model whose states it does not reproduce, such as T5, is simply run whole."""

    def __init__(self, model: Any, blocks: Sequence[torch.nn.Module], depths: Sequence[int], store: Store) -> None:
        """`depths` are the positions, in the model's hidden states, of those that are read."""
        self._model = model
        self._store = store
        self._depths = depths
        self._last = str(len(blocks))
        self._kept = {str(depth) for depth in depths if 0 < depth < len(blocks)} | {self._last}
        self._works: bool | None = None
        self._gives_tuples = False
        self._in_place: Callable[..., Any] | None = None
        for depth, block in enumerate(blocks, 1):
            block.forward = partial(self._forward, str(depth), block.forward)

    def __call__(self, inputs: dict[str, Tensor], **options: Any) -> Any:
        """Items are on the first axis of each input. Texts are padded on the right, to the longest."""
        if self._works is None:
            self._works = self._reproduces(inputs, options)
        return self._replayed(inputs, options) if self._works else self._model(**inputs, **options)

    def _forward(self, depth: str, forward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        run = partial(forward, *arguments, **options)
        return run() if self._in_place is None else self._in_place(depth, run)

    def _run(self, in_place: Callable[..., Any], inputs: dict[str, Tensor], options: dict[str, Any]) -> Any:
        self._in_place = in_place
        try:
            return self._model(**inputs, **options)
        finally:
            self._in_place = None

    @torch.no_grad()
    def _reproduces(self, inputs: dict[str, Tensor], options: dict[str, Any]) -> bool:
        expected = self._model(**inputs, **options).hidden_states
        real = inputs["attention_mask"].bool() if "attention_mask" in inputs else ...
        try:
            self._record(inputs, options)  # which shows the form of a block's output
            states = self._replayed(inputs, options).hidden_states
            pairs = [(states[depth][real], expected[depth][real]) for depth in self._depths]
            return all((state - truth).norm() <= _TOLERANCE * truth.norm() for state, truth in pairs)
        except (RuntimeError, ValueError, IndexError, TypeError, KeyError):
            return False

    def _replayed(self, inputs: dict[str, Tensor], options: dict[str, Any]) -> Any:
        first = next(iter(inputs.values()))
        lengths = inputs["attention_mask"].sum(1).tolist() if "attention_mask" in inputs else [None] * len(first)
        items = [x[:length].numpy() for x, length in zip(first, lengths, strict=True)]
        states = {k: safetensors.torch.load(data) for k, data in enumerate(map(self._store.get, items)) if data}
        if len(missing := np.setdiff1d(np.arange(len(items)), list(states))):
            recorded = self._record({name: x[missing] for name, x in inputs.items()}, options)
            for row, k in enumerate(missing):
                states[k] = {depth: x[row, : lengths[k]].half().contiguous() for depth, x in recorded.items()}
                self._store.put(items[k], safetensors.torch.save(states[k]))
        padded = {
            depth: torch.nn.utils.rnn.pad_sequence([states[k][depth] for k in range(len(items))], True).float()
            for depth in self._kept
        }

        def replay(depth: str, run: Callable[[], Any]) -> Any:
            state = padded.get(depth, padded[self._last])  # nothing reads those that were not kept
            return (state,) if self._gives_tuples else state

        return self._run(replay, inputs, options)

    @torch.no_grad()
    def _record(self, inputs: dict[str, Tensor], options: dict[str, Any]) -> dict[str, Tensor]:
        recorded = {}

        def record(depth: str, run: Callable[[], Any]) -> Any:
            output = run()
            self._gives_tuples = isinstance(output, tuple)
            if depth in self._kept:
                recorded[depth] = output[0] if self._gives_tuples else output
            if depth == self._last:
                raise _Recorded
            return output

        with suppress(_Recorded), torch.autocast("cpu", enabled=False):
            self._run(record, inputs, options)
        return recorded
