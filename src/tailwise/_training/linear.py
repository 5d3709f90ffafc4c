"""Fitting a linear model: its location on training rows, then its noise on held-out ones."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from tailwise._data.splitters import Split
from tailwise._encoders.base import EncoderContext, Inputs
from tailwise._encoders.table.arrays import ArrayOps
from tailwise._encoders.table.encoder import TableEncoder
from tailwise._encoders.table.linear import Design, LinearEncoder, LinearModel
from tailwise._encoders.table.scales import NumericScaler
from tailwise._math.glm import InverseLink, fit_glm, fit_signed_glm, mean_of
from tailwise._methods.families.base import Likelihood, Link
from tailwise._methods.families.monotone import log_unit
from tailwise._methods.part import Part, Recipe
from tailwise._methods.recipe import assemble, name_of
from tailwise._model.network import Architecture
from tailwise._training.candidate import Candidate, assemble_model
from tailwise._training.choice import judging_rows
from tailwise._training.data import FitData
from tailwise._training.loader import take
from tailwise._training.objective import Objective, as_labels
from tailwise._utils import silent
from tailwise._utils.deadline import Deadline

_MAX_FLAGS = 1000
_MAX_FOR_SPREAD = 40  # columns
_MAX_FOR_HEAD = 3000  # rows
_MAX_SQUARE = 12.0  # times the mean square, so that one wild label cannot set the spread's slopes
_SLOPE_SD = 1.0


def obstacle(recipe: Recipe, data: FitData) -> str | None:
    """Why a linear model of this family cannot be fitted to these rows."""
    low, high = data.target.bounds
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
    censoring = (high, None if low == 0 == recipe.family.support.low else low)
    if any(bound is not None and bound in data.observations.y for bound in censoring):
        return "labels on a bound are censored, which it does not allow for"
    return None


@dataclass(frozen=True)
class LinearTrainer:
    """Fits each linear variant on the same columns and the same split."""

    data: FitData
    split: Split
    deadline: Deadline
    _fits: dict[tuple[Link, InverseLink], tuple[LinearModel, Inputs]] = field(default_factory=dict)

    @cached_property
    def design(self) -> Design:
        columns = self.data.schema.used
        numbers = [column.name for column in columns if column.kind != "category"]
        scales = [NumericScaler.linear(self.data.rows.values[name][self.split.in_folds]) for name in numbers]
        most = max(_MAX_FLAGS // max(len(columns) - len(numbers), 1), 8)
        return Design(numbers, scales, {c.name: min(len(c.levels), most) for c in columns if c.kind == "category"})

    @cached_property
    def _x(self) -> np.ndarray:
        return np.ascontiguousarray(self.design.matrix(self.data.rows.values, ArrayOps(self.data.rows.n)))

    def error(self, parts: list[Part]) -> float:
        """The mean absolute error of the location, on the rows that judge candidates. It needs no head."""
        link, inverse = self._links(assemble(parts))
        rows = judging_rows(self.split)
        inputs = self._cross_fit(link, inverse)[1]
        location = inputs["locations"] + inputs.get("shift", 0) * self._shift_unit(link)
        fitted = mean_of(location[rows].mean(1).numpy(), inverse)
        rate = fitted * np.exp(link.centre) if link.of == "log_mean" else link.centre + link.scale * fitted
        rate = np.exp(rate.clip(max=700)) if link.of == "mean_log" else rate
        observed = self.data.observations[rows]
        return float(np.average(np.abs(observed.y - rate * self._relative(rows)), weights=observed.weight))

    def train(self, parts: list[Part]) -> Candidate:
        data = self.data
        recipe = assemble(parts)
        link, inverse = self._links(recipe)
        linear, inputs = self._cross_fit(link, inverse)
        encoder = LinearEncoder(**vars(self._table), design=self.design, linear=linear, takes_log=inverse == "positive")
        head = self._head(recipe, link, encoder, inputs)
        weights = {"head.weight": np.tile(head[:, 1:], (data.config.n_members, 1, 1))}
        weights["head.bias"] = np.zeros((data.config.n_members, len(head), 1))
        architecture = Architecture(width=2, depth=0, offsets=head[:, 0].tolist(), spread_lr_scale=1.0)
        model = assemble_model(data, name_of(parts, in_full=True), architecture, [encoder], weights, [])
        return Candidate(model, data, inputs, parts, holds_out_whole=True)

    def refit(self, candidate: Candidate) -> Candidate:
        """Its location and spread from every row, with the same head."""
        linear = self._fit(np.arange(self.data.rows.n), *self._links(candidate.model.recipe))
        (encoder,) = candidate.model.encoders
        assert isinstance(encoder, LinearEncoder)
        model = replace(candidate.model, encoders=[replace(encoder, linear=linear)])
        return candidate._replace(model=model, inputs=linear.members(self._x, ArrayOps(len(self._x))))

    def _links(self, recipe: Recipe) -> tuple[Link, InverseLink]:
        link = recipe.family.link(self.data.target)
        assert link is not None and recipe.linear is not None
        return link, "identity" if link.of != "log_mean" else "exp" if recipe.linear.link == "usual" else "positive"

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

    def _cross_fit(self, link: Link, inverse: InverseLink) -> tuple[LinearModel, Inputs]:
        """The model of all training rows, and each held-out row's members by a model that never saw it."""
        if (link, inverse) in self._fits:
            return self._fits[link, inverse]
        whole = self._fit(np.flatnonzero(self.split.in_folds), link, inverse)
        inputs = whole.members(self._x, ArrayOps(len(self._x)))
        for train, validation in self.split.folds if self.split.members_hold_folds else ():
            members = self._fit(train, link, inverse).members(self._x[validation], ArrayOps(len(validation)))
            for name, tensor in members.items():
                inputs[name][validation] = tensor
        return self._fits.setdefault((link, inverse), (whole, inputs))

    def _fit(self, rows: np.ndarray, link: Link, inverse: InverseLink) -> LinearModel:
        x = self._x[rows]
        y, weight = self._labels(rows, link)
        deadline = self.deadline.share(1 / 4)
        signs = np.zeros(x.shape[1])
        signs[[self.design.numbers.index(one.name) for one in self.data.constraints]] = [
            one.sign for one in self.data.constraints
        ]
        fit = fit_signed_glm(x, y, weight, inverse, link.power, lambda: deadline.left > 0, signs)
        x = x - fit.centre
        location = fit.intercept + x @ fit.coefficients
        mean = mean_of(location, inverse)
        squares = (y - mean) ** 2 / (1 if inverse == "identity" else (mean + 0.05) ** link.power)
        is_free = signs == 0
        of_location = fit.coefficients * is_free
        location = fit.intercept + x @ of_location
        of_spread = is_free * _spread_coefficients(
            x * is_free, of_location, squares * self._relative(rows) ** (link.power < 2), weight
        )
        reach = (4.0, 3.0) if inverse == "exp" else (1e6, 1e6)
        spread = x @ of_spread
        limits = [[location.min() - reach[0], location.max() + reach[1]], [spread.min() - 0.5, spread.max() + 1]]
        directions = np.random.default_rng(self.data.seed).normal(size=(fit.draws.shape[1], self.data.config.n_members))
        directions -= directions.mean(1, keepdims=True)
        coefficients = np.column_stack([of_location, of_spread])
        limits = np.array(limits).tolist()
        linear = LinearModel(
            fit.centre, [fit.intercept, 0.0], coefficients, limits, fit.draws * is_free[:, None], directions
        )
        if is_free.all():
            return linear
        slopes = fit.coefficients[:, None] + fit.draws @ directions
        slopes = slopes * (slopes * signs[:, None] > 0)
        slopes *= (fit.coefficients / np.where(slopes.any(1), slopes.mean(1), np.inf))[:, None]
        shift = x @ (fit.coefficients - of_location)
        limits.append(
            [float(end) / self._shift_unit(link) for end in (shift.min() - reach[0], shift.max() + reach[1] / 2)]
        )
        return replace(linear, slopes=slopes / self._shift_unit(link), limits=limits)

    def _shift_unit(self, link: Link) -> float:
        """How far the linear predictor moves for each 1 of the shift."""
        if link.of != "log_mean":
            return 1.0
        return link.scale if self.data.target.kind == "count" else log_unit(self.data.target)

    def _relative(self, rows: np.ndarray) -> np.ndarray:
        exposure = self.data.observations.exposure
        return np.ones(len(rows)) if exposure is None else exposure[rows] / self.data.target.exposure_unit

    def _labels(self, rows: np.ndarray, link: Link) -> tuple[np.ndarray, np.ndarray]:
        """Rates on the link's scale, and weights that add up to the number of independent rows."""
        observed = self.data.observations[rows]
        relative = self._relative(rows)
        rate = observed.y / relative
        n_distinct = len(np.unique(np.column_stack([observed.group_codes(), observed.y]), axis=0))
        weight = observed.weight * (1 if link.of == "mean_log" or link.power == 2 else relative)
        weight *= observed.effective_weight.sum() * n_distinct / len(rows) / weight.sum()
        if link.of == "log_mean":
            return rate / np.exp(link.centre), weight
        return ((rate if link.of == "mean" else np.log(rate)) - link.centre) / link.scale, weight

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
        free[0, :2] = not link.exact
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


def _spread_coefficients(x: np.ndarray, location: np.ndarray, squares: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Of the log of the squared residuals' mean, on the location and the columns that matter most to it."""
    coefficients = np.zeros(x.shape[1])
    deviation = (x @ location).std()
    if len(x) < 40 or not squares.any():
        return coefficients
    strongest = np.argsort(-np.abs(location), kind="stable")[: min(_MAX_FOR_SPREAD, len(x) // 20)]
    direction = location / (deviation + 1e-9)
    squares = np.minimum(squares, _MAX_SQUARE * squares.mean())
    columns = np.column_stack([x @ direction, x[:, strongest]])
    fitted = fit_glm(columns, squares / squares.mean(), weight, "exp", 2, lambda: True).coefficients
    coefficients[strongest] = fitted[1:]
    return coefficients + fitted[0] * direction
