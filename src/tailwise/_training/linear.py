"""A linear model in the network's place: its location from training rows, then its noise from held-out ones."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from tailwise._data.splitters import Split
from tailwise._encoders.base import EncoderContext, Inputs
from tailwise._encoders.table.encoder import TableEncoder
from tailwise._encoders.table.linear import LinearEncoder
from tailwise._math.glm import InverseLink
from tailwise._methods.families.base import Likelihood, Link
from tailwise._methods.families.monotone import log_unit
from tailwise._methods.part import Recipe
from tailwise._methods.recipe import assemble, name_of
from tailwise._model.network import Architecture
from tailwise._training.candidate import Candidate, assemble_model
from tailwise._training.data import FitData
from tailwise._training.glm import GLMTrainer, Response, choose_design, label_ends
from tailwise._training.loader import take
from tailwise._training.objective import Objective, as_labels
from tailwise._utils import silent
from tailwise._utils.deadline import Deadline

_MAX_FOR_HEAD = 3000  # rows
_SLOPE_SD = 1.0


def obstacle(recipe: Recipe, data: FitData) -> str | None:
    """Why a linear model of this family cannot be fitted to these rows."""
    if recipe.family.link(data.target) is None:
        return "its family has no linear form for this target. Use gaussian, log_normal, gamma or a count's"
    if not data.schema.used or any(column.sources for column in data.schema.used):
        return "it needs ordinary columns, and no text, images or points"
    if data.spool is not None:
        return "the file is too large for memory"
    if data.constraints and recipe.linear is not None and recipe.linear.link != "usual":
        return "only the usual link can keep increasing or decreasing"
    if any(one.ranks is not None for one in data.constraints):
        return "it cannot keep a category increasing or decreasing. Number the levels"
    return None


@dataclass(frozen=True)
class LinearTrainer:
    data: FitData
    split: Split
    deadline: Deadline

    def train(self) -> Candidate:
        data = self.data
        glm = self._glm
        linear, inputs = glm.cross_fit(self.split, np.arange(data.rows.n))
        takes_log = glm.response.inverse == "positive"
        table = {field.name: getattr(self._table, field.name) for field in fields(self._table)}
        encoder = LinearEncoder(**table, design=glm.design, linear=linear, takes_log=takes_log)
        head = self._head(self._recipe, self._link, encoder, inputs)
        weights = {"head.weight": np.tile(head[:, 1:], (data.config.n_members, 1, 1))}
        weights["head.bias"] = np.zeros((data.config.n_members, len(head), 1))
        architecture = Architecture(width=2, depth=0, offsets=head[:, 0].tolist(), spread_lr_scale=1.0)
        model = assemble_model(data, name_of(data.parts, in_full=True), architecture, [encoder], weights, [])
        return Candidate(model, data, inputs, data.parts, holds_out_whole=True)

    def refit(self, candidate: Candidate) -> Candidate:
        """Its location and spread from every row, with the same head."""
        rows = np.arange(self.data.rows.n)
        linear = self._glm.fit(rows)
        (encoder,) = candidate.model.encoders
        assert isinstance(encoder, LinearEncoder)
        model = replace(candidate.model, encoders=[replace(encoder, linear=linear)])
        return candidate._replace(model=model, inputs=self._glm.members(linear, rows))

    @cached_property
    def _recipe(self) -> Recipe:
        return assemble(self.data.parts)

    @cached_property
    def _link(self) -> Link:
        link = self._recipe.family.link(self.data.target)
        assert link is not None
        return link

    @cached_property
    def _glm(self) -> GLMTrainer:
        data = self.data
        link = self._link
        assert self._recipe.linear is not None
        exposure = data.observations.exposure
        relative = np.ones(data.rows.n) if exposure is None else exposure / data.target.exposure_unit
        rates = np.array(label_ends(data, self._recipe.family.support.low)) / relative
        precision = np.ones(data.rows.n) if link.of == "mean_log" or link.power == 2 else relative
        inverse: InverseLink = "identity"
        shift_unit = 1.0
        if link.of == "log_mean":
            inverse = "exp" if self._recipe.linear.link == "usual" else "positive"
            shift_unit = link.scale if data.target.kind == "count" else log_unit(data.target)
            rates /= np.exp(link.centre)
        else:
            least = rates[0][rates[0] > 0].min(initial=np.inf) / 1000
            rates = ((rates if link.of == "mean" else np.log(rates.clip(least))) - link.centre) / link.scale
        design = choose_design(data, data.schema.used, self.split.in_folds, logs=False)
        return GLMTrainer(data, design, Response(rates, precision, inverse, link.power, shift_unit), self.deadline)

    @cached_property
    def _table(self) -> TableEncoder:
        """For `ood_score`."""
        data = self.data
        observed = replace(data.observations, y=data.target.plain(data.observations.y))
        recipe = replace(assemble(data.parts), trees=False)
        context = EncoderContext(
            observed,
            self.split,
            recipe,
            1,
            np.random.default_rng(0),
            data.device,
            silent,
            {},
            constraints=data.constraints,
        )
        return TableEncoder.fit(data.schema.used, data.rows, context)[0]

    def _head(self, recipe: Recipe, link: Link, encoder: LinearEncoder, inputs: Inputs) -> np.ndarray:
        """For each output, its offset and its slopes on the two predictors, by the held-out likelihood."""
        data = self.data
        family = recipe.family
        assert isinstance(family, Likelihood)
        held = np.flatnonzero(self.split.val_mask.any(0))
        rows = np.random.default_rng(data.seed).permutation(held)[:_MAX_FOR_HEAD]
        observed = data.for_training(data.observations)[rows]
        targets = Objective(recipe, data.target, observed).targets(observed)
        labels = as_labels({name: x.double() if x.is_floating_point() else x for name, x in targets.items()})
        features = encoder.embedding(0, training=False)(take(inputs, torch.from_numpy(rows)), slice(None))
        features = torch.cat([torch.ones_like(features[..., :1]), features], -1)
        start = torch.zeros(len(family.intercept(data.target)), 3, dtype=torch.float64)
        start[1:, 0] = torch.tensor(family.intercept(data.target)[1:])
        start[0, 1] = 1 / link.scale if link.of == "log_mean" else 1
        free = torch.zeros_like(start, dtype=torch.bool)
        free[1:, 0] = free[1:2, 2] = free[2:, 1] = True
        free[0, :2] = not link.exact or labels.window is not None or labels.entry is not None
        free[-1] &= family.shifted[-1] != -1
        shift = torch.zeros(len(start), *features.shape[:2], dtype=torch.float64)
        shift[family.shifted[-1]] = inputs["shift"][rows].T if "shift" in inputs else 0.0
        is_slope = (torch.arange(3) > 0).expand_as(free)[free]
        weight = torch.from_numpy(observed.effective_weight)

        def head(steps: Tensor) -> Tensor:
            return start + torch.zeros_like(start).masked_scatter(free, steps)

        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            steps = torch.tensor(values, requires_grad=True)
            raw = (features @ head(steps).T).permute(2, 0, 1) + shift
            losses = -(-family.loss(raw, labels, data.target)).logsumexp(0)
            total = (weight @ losses + (steps * is_slope / _SLOPE_SD).square().sum() / 2) / weight.sum()
            return float(total.detach()), torch.autograd.grad(total, steps)[0].numpy()

        if not free.any():
            return start.numpy()
        bounds = [(-25.0, 25.0)] * int(free.sum())
        options = {"maxfun": 40, "ftol": 1e-6, "gtol": 2e-3}
        best = minimize(cost, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return head(torch.from_numpy(best.x)).numpy()
