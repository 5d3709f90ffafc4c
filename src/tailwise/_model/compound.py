"""A model of a number of claims and a model of their size, as one model of their sum."""

from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from tailwise._data.columns.column import Column
from tailwise._data.columns.hints import Hints
from tailwise._data.columns.label_roles import LabelRoles
from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._methods.part import Recipe
from tailwise._model.compound_output import CompoundOutput
from tailwise._model.compound_totals import CompoundTotals
from tailwise._model.fitted import Model
from tailwise._model.groups import GroupTotals
from tailwise._model.held_out import HeldOut
from tailwise._model.profile import Profile
from tailwise._model.rare_focus import FocusRule
from tailwise._utils import InputError, offenders
from tailwise._utils.caching import cached_property

Term = float | str | None
"""One number for all rows, or the name of a column."""
_N_SIMULATED = 20_000


@dataclass(frozen=True)
class CompoundModel:
    """It answers what prediction, evaluation and explanation ask of a `Model`."""

    frequency: Model
    severity: Model
    target_name: str
    deductible: Term = field(default=None, metadata={"saved": False})
    limit: Term = field(default=None, metadata={"saved": False})

    point = "mean"
    conformal = None
    histories = ()
    held_out = HeldOut()
    encoders = ()
    focus_rule = FocusRule()

    def __post_init__(self) -> None:
        if self.frequency.target.kind != "count":
            raise InputError(
                f"the frequency must be a model of counts, but that of {self.frequency.target_name!r} is continuous. "
                "Fit it with CountRegressor, or --kind count, and give the frequency first."
            )
        if self.severity.target.positive is None:
            raise InputError(
                f"the severity must be a model of sizes that are never negative, but {self.severity.target_name!r} had "
                "negative labels, or only zeros. Fit it without refunds."
            )
        for model in (self.frequency, self.severity):
            if media := [column for column in model.schema.used if column.sources]:
                raise InputError(
                    f"a compound model reads ordinary columns, but {media[0].name!r} is read as {media[0].kind}."
                )
        for name, term in (("deductible", self.deductible), ("limit", self.limit)):
            if not isinstance(term, str | None) and not (
                isinstance(term, Real) and term >= 0 and (name == "limit" or term < np.inf)
            ):
                raise InputError(
                    f"the {name} must be a number, zero or more, or the name of a column, but it is {term!r}."
                )
        _ = self.schema

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}  # without what is cached

    def with_terms(self, deductible: Term, limit: Term) -> Self:
        return self if deductible is None and limit is None else replace(self, deductible=deductible, limit=limit)

    def as_model(self) -> Model:
        return cast(Model, self)

    @cached_property
    def schema(self) -> Schema:
        """Every column that either model reads, and a category with the levels of both."""
        counts, sizes = self.frequency.schema, self.severity.schema
        columns = {column.name: column for column in counts.used}
        for column in sizes.used:
            own = columns.setdefault(column.name, column)
            if (own.kind, own.zone) != (column.kind, column.zone):
                raise InputError(
                    f"the frequency model reads {column.name!r} as a {own.kind}, and the severity model as a "
                    f"{column.kind}{' in another time zone' * (own.kind == column.kind)}. Fit both to read it alike."
                )
            columns[column.name] = replace(own, levels=list(dict.fromkeys([*own.levels, *column.levels])))
        for name in (sizes.exposure, sizes.roles.entry, self.deductible, self.limit):
            if isinstance(name, str) and name != counts.exposure:
                own = columns.setdefault(name, Column(name, "number"))
                if own.kind != "number":
                    raise InputError(
                        f"{name!r} must hold amounts, but a model reads it as a {own.kind}. Copy it under another name."
                    )
        columns.pop(counts.exposure or "", None)
        names = [name for name in counts.names if name not in counts.roles.of_inexact.values()]
        return replace(
            counts,
            columns=list(columns.values()),
            names=list(dict.fromkeys([*names, *columns])),
            missing=[*counts.missing, *sizes.missing],
            roles=LabelRoles(trials=counts.roles.trials),
            least_entry=None,
        )

    @cached_property
    def _codes(self) -> list[dict[str, np.ndarray]]:
        """For each model and category: from the places of the joint levels, and a last for a new one, to its own."""
        joint = {column.name: pd.Series(column.levels, dtype=object) for column in self.schema.used}
        return [
            {
                one.name: np.append(one.read(joint[one.name], Hints()), -1)
                for one in model.schema.used
                if one.kind == "category"
            }
            for model in (self.frequency, self.severity)
        ]

    def _rows_of_each(self, rows: Rows) -> list[Rows]:
        if (name := self.severity.schema.exposure) is not None and (bad := ~(rows.values[name] > 0)).any():
            raise InputError(
                f"exposure column {name!r} must be positive, but {offenders(bad, rows.values[name], 'not')}."
            )
        return [
            Rows(rows.n, rows.values | {name: own[rows.values[name]] for name, own in codes.items()})
            for codes in self._codes
        ]

    def _amounts(self, rows: Rows, name: str, term: Term, if_none: float) -> np.ndarray:
        if not isinstance(term, str):
            return np.full(rows.n, if_none if term is None else term, float)
        values = rows.values[term]
        if (values < 0).any():
            raise InputError(
                f"the {name} must be zero or more, but in {term!r} {offenders(values < 0, values, 'negative')}."
            )
        return np.where(np.isnan(values), if_none, values)

    @cached_property
    def target(self) -> TargetStats:
        """Of sums that are drawn from the two models' training labels, with no regard to the features."""
        counts, sizes = self.frequency.target, self.severity.target
        rng = np.random.default_rng(0)
        n_claims = np.resize(counts.quantiles, _N_SIMULATED).round()
        drawn = rng.choice(sizes.quantiles, (3, _N_SIMULATED))
        # Past three claims, a sum is taken to stray from its mean as the root of their number does.
        first = (drawn * (np.arange(3)[:, None] < n_claims)).sum(0)
        usual = sizes.quantiles.mean()
        sums = np.where(n_claims > 3, n_claims * usual + (first - 3 * usual) * np.sqrt(n_claims / 3), first).clip(min=0)
        kind = sizes.kind if self.deductible is None and self.limit is None else "continuous"
        target = TargetStats.fit(Observations.of(sums.round() if kind == "count" else sums), kind)
        mean = _mean_label(self.frequency) * _mean_label(self.severity)
        return replace(
            target,
            plain=replace(target.plain, centre=mean),
            exposure_unit=counts.exposure_unit,
            exposure_varies=counts.exposure_varies,
            resolution=1.0 if kind == "count" else min(target.resolution, sizes.resolution),
        )

    @property
    def recipe(self) -> Recipe:
        return self.frequency.recipe

    @property
    def short_method(self) -> str:
        return f"{self.frequency.short_method} × {self.severity.short_method}"

    @property
    def profile(self) -> Profile | None:
        return self.frequency.profile

    @property
    def n_for_mean(self) -> float:
        """In rows, of which few may have a claim."""
        return min(self.frequency.n_for_mean, self.severity.n_for_mean / _mean_label(self.frequency))

    @property
    def n_rows(self) -> int:
        return self.frequency.n_rows

    @property
    def n_members(self) -> int:
        return self.frequency.n_members

    def check(self) -> None:
        self.frequency.check()
        self.severity.check()

    def read(self, rows: Rows, *_: Any) -> Rows:
        """It checks the terms, while messages can still number the rows."""
        self._terms(rows)
        self._rows_of_each(rows)
        return rows

    def _terms(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return self._amounts(rows, "deductible", self.deductible, 0.0), self._amounts(rows, "limit", self.limit, np.inf)

    def output(self, rows: Rows) -> CompoundOutput:
        of_frequency, of_severity = self._rows_of_each(rows)
        sizes = self.severity.schema
        entry = np.full(rows.n, -np.inf) if sizes.roles.entry is None else sizes.entries(rows.values[sizes.roles.entry])
        return CompoundOutput(
            self.frequency.output(of_frequency), self.severity.output(of_severity), *self._terms(rows), entry
        )

    def ood_score(self, rows: Rows, output: CompoundOutput) -> np.ndarray:
        """The frequency model's, whose training rows are the policies. The severity's are only those with claims."""
        return self.frequency.ood_score(self._rows_of_each(rows)[0], output.frequency)

    def totals(self) -> GroupTotals:
        return CompoundTotals(self.frequency.n_for_mean * _mean_label(self.frequency), self.severity.n_for_mean)

    def parts(self, rows: Rows) -> list[tuple[Model, Rows, np.ndarray]]:
        of_frequency, of_severity = self._rows_of_each(rows)
        n_claims = self.frequency.output(of_frequency).point("mean")
        return [(self.frequency, of_frequency, np.ones(rows.n)), (self.severity, of_severity, n_claims)]


def _mean_label(model: Model) -> float:
    return max(model.target.plain.centre, 1e-12)
