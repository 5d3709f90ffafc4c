"""Texts and pairs of texts, by any Transformers encoder."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from tailwise._encoders.media.backbone import BackboneRequest, Body, FinetuneSchedule
from tailwise._encoders.media.hub import Pretrained
from tailwise._encoders.media.pretrained import PretrainedBackbone, PretrainedBody, spaced
from tailwise._utils import InputError

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
_N_LAYERS = 3
_TOKENS_PER_PASS = 768  # on a CPU, where padding costs as much as words do
_LETTERS_PER_TOKEN = 20  # at most: a longer text is cut before the tokenizer sees it


@dataclass(frozen=True)
class TextBackbone(PretrainedBackbone):
    # One pass over the training rows. In a second pass the spread often overfits.
    finetune_schedule = FinetuneSchedule(batch=32, epochs=0.9, rate=8e-5, n_rounds=2)
    tokens: int
    pairs: bool
    n_scores: int

    @classmethod
    def suits(cls, request: BackboneRequest) -> bool:
        return request.kind in ("text", "pair")

    @classmethod
    def choose(cls, request: BackboneRequest, items: np.ndarray) -> Self:
        source = Pretrained.find(request.name or DEFAULT)
        pairs = request.kind == "pair"
        config = source.config().get_text_config()
        if not hasattr(config, "vocab_size"):
            raise InputError(
                f"column {request.column!r} holds text, and the encoder {source.name!r} does not read text."
            )
        longest = min(source.tokenizer().model_max_length, getattr(config, "max_position_embeddings", 8194) - 2)
        return cls(source, min(request.media.tokens, longest), pairs, 2 + 7 * (1 + _N_LAYERS) if pairs else 0)

    def build(self, module: torch.nn.Module | None) -> Body:
        return _TextBody(self)

    def n_direct(self, d: int) -> int:
        return self.n_scores


class _TextBody(PretrainedBody):
    n_layers_read = _N_LAYERS

    def __init__(self, backbone: TextBackbone) -> None:
        super().__init__(backbone.source)
        model = backbone.source.model()
        self._tokenizer = backbone.source.tokenizer()
        self.model = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, "text_model", model)
        self._padding = self._tokenizer.pad_token_id or 0
        self._backbone = backbone
        self._lock = threading.Lock()

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """A long text keeps its beginning and its end, where people tend to give their verdict."""
        limit = self._backbone.tokens
        half = limit * _LETTERS_PER_TOKEN
        cut = [text if len(text) <= 2 * half else f"{text[:half]} {text[-half:]}" for text in texts]
        with self._lock:
            rows = self._tokenizer([text.encode(errors="replace").decode() for text in cut], verbose=False).input_ids
        return [x[: limit - limit // 3] + x[-(limit // 3) :] if len(x) > limit else x or [self._padding] for x in rows]

    def _states(self, rows: list[list[int]]) -> tuple[Tensor, Tensor]:
        """(layers, texts, tokens, d), the first layer being the words alone, and which tokens are real."""
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, self._padding)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        ids, mask = (x.to(self.device, non_blocking=True) for x in (ids, mask))
        states = self._run({"input_ids": ids, "attention_mask": mask.long()}).hidden_states
        deep = spaced(states, _N_LAYERS)
        return torch.stack([states[0]] * (1 + _N_LAYERS - len(deep)) + deep).float(), mask

    def forward(self, items: Sequence[Any]) -> Tensor:
        """A batch is sorted by length and run in pieces, so it can be drawn at random and still have little padding."""
        sides = [self._tokens(texts) for texts in (zip(*items, strict=True) if self._backbone.pairs else [items])]
        lengths = np.max([list(map(len, rows)) for rows in sides], axis=0)
        order = lengths.argsort(kind="stable")
        pieces = np.split(order, _cuts(lengths[order]) if self.device.type == "cpu" else [])
        summarise = _compared if self._backbone.pairs else _pooled
        vectors = [summarise(*(self._states([rows[k] for k in piece]) for rows in sides)) for piece in pieces]
        return torch.cat(vectors)[torch.from_numpy(order.argsort()).to(self.device, non_blocking=True)]


def _cuts(lengths: np.ndarray) -> list[int]:
    """Where to cut these rising lengths. A piece ends when it is full, or when the next text would add much padding."""
    cuts = [0]
    for end, length in enumerate(lengths):
        piece = lengths[cuts[-1] : end]
        if len(piece) * length > _TOKENS_PER_PASS or (length - piece).sum() > _TOKENS_PER_PASS / 6:
            cuts.append(end)
    return cuts[1:]


def _pooled(text: tuple[Tensor, Tensor]) -> Tensor:
    states, mask = text
    return normalize(_mean(states[1:], mask), dim=-1).transpose(0, 1).flatten(1)


def _compared(one: tuple[Tensor, Tensor], other: tuple[Tensor, Tensor]) -> Tensor:
    first, first_mask = one
    second, second_mask = other
    u = normalize(_mean(first, first_mask), dim=-1)
    v = normalize(_mean(second, second_mask), dim=-1)
    alike = normalize(first, dim=-1) @ normalize(second, dim=-1).mT
    forwards = _matched(alike, first, first_mask, second_mask)
    sides = torch.stack([forwards, _matched(alike.mT, second, second_mask, first_mask)])
    scores = [sides.amin(0), sides.amax(0), (u * v).sum(-1).T]
    return torch.cat([*scores, u[-1], v[-1], (u[-1] - v[-1]).abs(), u[-1] * v[-1]], 1)


def _mean(states: Tensor, mask: Tensor) -> Tensor:
    return (states * mask[..., None]).sum(-2) / mask.sum(1, keepdim=True)


def _matched(alike: Tensor, states: Tensor, mask: Tensor, other_mask: Tensor) -> Tensor:
    """How well one text's tokens find a match in the other, at each layer: on average, by weight, and at worst."""
    best = alike.masked_fill(~other_mask[:, None], -1).amax(-1)
    weight = mask * states[-1].square().sum(-1)
    means = [(best * weights).sum(-1) / weights.sum(-1) for weights in (mask, weight)]
    return torch.cat([*means, best.masked_fill(~mask, 1).amin(-1), mask.sum(1)[None].log()]).T
