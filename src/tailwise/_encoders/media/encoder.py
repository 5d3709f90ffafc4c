"""One column of media as network inputs."""

import functools
import os
import threading
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from tailwise._data.columns.column import Column
from tailwise._data.columns.schema import Rows
from tailwise._data.media.items import MEDIA_KINDS
from tailwise._data.media.pixels import Pixel
from tailwise._encoders.base import Embed, Encoder, EncoderContext, Inputs, Weights
from tailwise._encoders.embedding import Embedding
from tailwise._encoders.media.backbone import Backbone, Body
from tailwise._encoders.media.choice import check_items
from tailwise._encoders.media.projection import Projection
from tailwise._encoders.media.vectors import mixed_precision, vectors
from tailwise._encoders.ridge import Ridge
from tailwise._math import xp
from tailwise._utils import InputError, ProgressCallback, silent
from tailwise._utils.devices import find_device, seeded

_MAX_SAMPLED = 10_000
_MAX_SAMPLED_PIXELS = 40_000
_DIRECT_WEIGHT = 3.0
_FROZEN = "{}\0frozen"  # the name of the inputs that a backbone gave before it trained
_BUILDING = threading.Lock()


@dataclass(frozen=True)
class MediaEncoder(Encoder):
    """A pretrained backbone's vector is projected, and gains a ridge regression's prediction as one more input.

    Fine-tuning starts from that same projection. A backbone that starts from nothing is read as it is.
    """

    kinds = MEDIA_KINDS
    one_column_each = True

    column: str
    backbone: Backbone
    finetune: int | Literal["all"]
    d: int
    """The length of the backbone's vector."""
    projection: Projection | None = None
    mixing: np.ndarray | None = None
    """From the projection to the network's inputs."""
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    """Those of the backbone that training changed."""
    module: torch.nn.Module | None = field(default=None, metadata={"saved": False})

    @classmethod
    def fit(cls, columns: list[Column], rows: Rows, context: EncoderContext) -> tuple[Self, Rows, Inputs]:
        name = columns[0].name
        choice = context.choices[name]
        items = rows.values[name]
        self = cls(name, choice.backbone, choice.finetune, 0, module=choice.module)
        if choice.finetune and not choice.backbone.pretrained:
            return replace(self, d=next(self._vectors(items[:2], context.device, silent)).shape[1]), rows, {name: items}
        # The first member's validation rows set the scale of ood_score, so the projection must not have seen them.
        allowed = context.rng.permutation(context.split.members[0].train)
        sampled = np.sort(allowed[: _MAX_SAMPLED_PIXELS if isinstance(items[0], Pixel) else _MAX_SAMPLED])
        sample = np.vstack(list(self._vectors(items[sampled], context.device, context.on_progress)))
        projection = Projection.fit(sample, choice.backbone.n_direct(sample.shape[1]))
        self = replace(self, d=sample.shape[1], projection=projection)
        embedded = self.read(rows, context.device, context.on_progress)
        mixing, out_of_fold = _mixing(projection, embedded.values[name], context, rows.n)
        self = replace(self, mixing=mixing)
        inputs = xp.as_tensors(self.prepare(embedded))
        inputs[name][:, 0] = torch.from_numpy(out_of_fold)
        if choice.finetune:
            return self, rows, {name: items, _FROZEN.format(name): inputs[name]}
        return self, embedded, inputs

    def with_source(self, given: Any) -> Self:
        """With the user's module, or with another copy of the folder that it was fitted with."""
        if isinstance(given, torch.nn.Module):
            return replace(self, module=given)
        return self if given is None else replace(self, backbone=self.backbone.moved(os.fspath(given)))

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}  # without what is cached

    @functools.cached_property
    def _bodies(self) -> dict[torch.device, Body]:
        return {}

    def _body(self, device: torch.device) -> Body:
        with _BUILDING:
            if device not in self._bodies:
                with seeded(0, torch.device("cpu")):
                    body = self.backbone.build(self.module)
                try:
                    mismatch = body.load_state_dict({k: torch.tensor(v) for k, v in self.weights.items()}, strict=False)
                except RuntimeError as error:
                    raise InputError(
                        f"the saved weights do not fit {self.backbone.title}: {' '.join(str(error).split())[:300]}"
                    ) from None
                if mismatch.unexpected_keys or (self.weights and self.module is not None and mismatch.missing_keys):
                    name = (mismatch.unexpected_keys or mismatch.missing_keys)[0]
                    raise InputError(
                        f"the saved weights do not fit {self.backbone.title}: only one of them has {name!r}."
                    )
                self._bodies[device] = body.to(device).eval()
            return self._bodies[device]

    def _vectors(self, items: np.ndarray, device: torch.device, on_progress: ProgressCallback) -> Any:
        keep = self.backbone.pretrained and not self.weights
        stage = f"Embedding {self.column}"
        return vectors(
            self.backbone, lambda: self._body(device), device, items, keep, lambda done: on_progress(stage, done)
        )

    def read(self, rows: Rows, device: Any, on_progress: ProgressCallback) -> Rows:
        if (items := rows.values[self.column]).dtype != object:
            return rows
        check_items(self.backbone, items, self.column)
        parts = list(map(self.projection or np.asarray, self._vectors(items, find_device(device), on_progress)))
        return replace(rows, values=rows.values | {self.column: np.nan_to_num(np.vstack(parts)).clip(-1e6, 1e6)})

    def blank(self) -> dict[str, np.ndarray]:
        return {self.column: np.zeros((1, self.d if self.projection is None else self.projection.d_out), np.float32)}

    def prepare(self, rows: Rows, without: np.ndarray | None = None) -> Inputs:
        x = rows.values[self.column]
        return {self.column: (x if self.mixing is None else x[:, :-1] @ self.mixing).astype(np.float32)}

    def embedding(self, n_members: int, training: bool) -> Embedding:
        return _Tuned(self, n_members) if training and self.finetune else _Shared(self, n_members)

    def embedder(self, n_members: int, weights: Weights) -> Embed:
        return lambda inputs: inputs[self.column][None]

    def trained(self, embedding: Embedding) -> Self:
        if not isinstance(embedding, _Tuned) and self.module is None:
            return self
        body = embedding.backbone if isinstance(embedding, _Tuned) else self._body(torch.device("cpu"))
        changed = {name for name, parameter in body.named_parameters() if parameter.requires_grad}
        kept = {name: x for name, x in body.state_dict().items() if name in changed or not self.backbone.pretrained}
        return replace(self, weights={name: tensor.cpu().numpy().copy() for name, tensor in kept.items()})

    def ood_features(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        x = rows.values[self.column].astype(float)
        if self.projection is None:
            return x, np.zeros(rows.n)
        direct, rest = np.split(x, [self.projection.n_direct], 1)
        deviations = self.projection.deviations
        distance = np.sqrt(np.square(rest[:, :-1] / deviations[:-1]).mean(1))
        return np.hstack([direct / 2, rest[:, :-1][:, :64] * 2 / deviations[0]]), distance


def _mixing(
    projection: Projection, x: np.ndarray, context: EncoderContext, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix to the ridge's prediction, the direct entries and the first components; and the first out of fold."""
    n_direct = projection.n_direct
    deviations = projection.deviations[:-1]
    weights = np.concatenate([np.full(n_direct, _DIRECT_WEIGHT), np.ones(len(deviations))])
    ridge, out_of_fold = Ridge.cross_fit(x[:, :-1] * weights, context)
    gains = np.concatenate([np.ones(n_direct), (deviations * deviations[0]) ** -0.5])
    n_kept = n_direct + int(np.clip(n_rows // 40, 8, 256))
    return np.column_stack([ridge.coefficients * weights, np.diag(gains)[:, :n_kept]]), out_of_fold


class _Shared(Embedding):
    def __init__(self, encoder: MediaEncoder, n_members: int) -> None:
        super().__init__()
        self._name = encoder.column
        self._n_members = n_members
        self.d_out = encoder.d if encoder.mixing is None else encoder.mixing.shape[1]

    def _vectors(self, inputs: Inputs) -> Tensor:
        return inputs[self._name]

    def forward(self, inputs: Inputs, members: slice) -> Tensor:
        return self._vectors(inputs).expand(len(range(self._n_members)[members]), -1, -1)


class _Tuned(_Shared):
    def __init__(self, encoder: MediaEncoder, n_members: int) -> None:
        super().__init__(encoder, n_members)
        self.backbone = encoder.backbone.build(encoder.module)
        self.backbone_rate = encoder.backbone.finetune_schedule.rate
        self.rows_per_pass = 4096 if getattr(encoder.backbone, "dense", False) else encoder.backbone.items_per_pass
        if encoder.finetune != "all":
            self.backbone.train_only_last(encoder.finetune)
        self._is_pretrained = encoder.backbone.pretrained
        self.centre: Tensor | None
        self.matrix: Tensor | None
        centre = matrix = None
        if (projection := encoder.projection) is not None and encoder.mixing is not None:
            direct, rest = np.split(encoder.mixing, [projection.n_direct])
            centre = torch.tensor(projection.centre).float()
            matrix = torch.tensor(np.vstack([direct, projection.axes @ rest]) / projection.scale[:, None]).float()
        self.register_buffer("centre", centre, persistent=False)
        self.register_buffer("matrix", matrix, persistent=False)

    def _vectors(self, inputs: Inputs) -> Tensor:
        if self.is_resting:
            return inputs[_FROZEN.format(self._name)]
        # A CPU scores and predicts in float32, so that a prediction does not depend on the processor.
        with mixed_precision(self.backbone.device, on_cpu=self.training and self._is_pretrained):
            x = self.backbone(inputs[self._name])
        return x.float() if self.matrix is None else (x.float() - self.centre) @ self.matrix
