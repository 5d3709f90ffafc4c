"""`monitor`, and what it returns."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tailwise._estimators.predicting import Predicting, check_model
from tailwise._evaluation.finding import Finding
from tailwise._model.fitted import Model
from tailwise._model.novelty import STRANGE
from tailwise._model.predictor import Predictor
from tailwise._monitoring.alarms import Alarm, checks_of, find_alarms
from tailwise._monitoring.periods import Periods
from tailwise._monitoring.tally import Tally
from tailwise._utils import InputError, abridged, counted, figure, percent, plain_table
from tailwise._utils.formatting import without_nan

_N_MOVED = 3
_LEAST_MOVE = 0.1  # of the population stability index
_N_SHOWN = 36
_N_LISTED = 12
HEADINGS = {
    "balance": "balance",
    "coverage": "in 90% interval",
    "over_99": "over 99%",
    "over_99.9": "over 99.9%",
    "crps": "CRPS",
    "log_score": "log score",
    "strange": "OOD",
    "unseen": "unseen level",
    "missing": "missing value",
}


class Monitor:
    """What `monitor` returns. Print it, or read its `alarms`.

    Attributes
    ----------
    alarms : list of named tuples
        Each has its `period`, its `group` (None for all rows), its `check` and a `message`. The earliest is first.
    """

    def _judge(self, model: Model, tally: Tally, periods: Periods, by: str | None) -> Self:
        assert tally.profile is not None
        self._model = model
        self._by = by
        self._profile = tally.profile
        self._is_signed = model.target.positive is None
        self.alarms: list[Alarm] = []
        sums = tally.sums.sort_index()
        whole = sums.groupby(level=[0, 1]).sum()
        in_period = whole["rows"].groupby(level=0).sum()
        self._stability = self._moves(tally, in_period)
        n_rows = in_period.cumsum()
        checks = checks_of(tally.profile)
        firsts = np.sort(pd.Series(sums.index.get_level_values(0)).groupby(sums.index.get_level_values(2)).min())
        parts = [(None, whole), *(sums.groupby(level=2) if by is not None else ())]
        tables = []
        for group, days in parts:
            own = days.groupby(level=0).sum()
            labels = [periods.label(period) for period in own.index]
            # Nothing here reads a later period, so an alarm stays as it was when more rows come.
            n_fitted = model.n_for_mean * (own["rows"].cumsum() / n_rows[own.index]).to_numpy()
            n_groups = np.searchsorted(firsts, own.index, "right") if group is not None else np.ones(len(own))
            n_looks = periods.n_looks * n_groups * (1 if by is None else 2)
            raised: list[list[str]] = [[] for _ in labels]
            for end, start, check, message in find_alarms(days, checks, n_fitted, n_looks, self._is_signed):
                since = f" That is since {labels[start]}." if start < end else ""
                self.alarms.append(Alarm(labels[end], group, check, message + since))
                raised[end].append(check)
            moved = [self._moved(period) if group is None else "" for period in own.index]
            columns = self._figures(own) | {"moved": moved, "alarms": list(map(", ".join, raised))}
            tables.append(
                pd.DataFrame({"period": labels, "group": pd.Series([group] * len(own), dtype=object)} | columns)
            )
        self._table = pd.concat(tables, ignore_index=True)
        self._stability.index = tables[0]["period"]
        order = {label: place for place, label in enumerate(tables[0]["period"])}
        self.alarms.sort(key=lambda alarm: order[alarm.period])
        return self

    def _moves(self, tally: Tally, n_rows: pd.Series) -> pd.DataFrame:
        """Each column's population stability index, less its expected value with no drift, by period."""
        found = {}
        for name, counts in tally.counts.items():
            old = np.array(self._profile.bins[name].shares) + 1e-3
            new = counts.unstack(fill_value=0).reindex(columns=range(len(old)), fill_value=0).div(n_rows, axis=0) + 1e-3
            found[name] = (((new - old) * np.log(new / old)).sum(axis=1) - 2 * (old > 2e-3).sum() / n_rows).clip(0)
        return pd.DataFrame(found, n_rows.index)

    def _moved(self, period: float) -> str:
        moves = self._stability.loc[period].astype(float).nlargest(_N_MOVED)
        return ", ".join(moves.index[moves > _LEAST_MOVE])

    def _figures(self, sums: pd.DataFrame) -> dict[str, np.ndarray]:
        n_labels, n_exact = (sums[name].where(sums[name] > 0) for name in ("labels", "exact"))
        found = {name: sums[name].astype(int) for name in ("rows", "labels")}
        found |= {name: sums[name].where(n_exact > 0) for name in ("observed", "predicted")}
        found["balance"] = sums["predicted"] / sums["observed"].where((sums["observed"] > 0) & (not self._is_signed))
        found["coverage"] = 1 - sums["outside"] / n_labels
        found |= {name: sums[name] / n_labels for name in ("over_99", "over_99.9")}
        found |= {"crps": sums["crps"] / n_exact, "log_score": sums["log_score"] / n_labels}
        found |= {name: sums[name] / sums["rows"] for name in ("strange", "unseen", "missing")}
        return {name: values.to_numpy() for name, values in found.items()}

    @property
    def _at_fit(self) -> dict[str, Any]:
        held = self._model.held_out
        found = {"balance": held.balance, "coverage": 0.9, "over_99": 0.01, "over_99.9": 0.001, "crps": held.crps}
        found |= {"log_score": held.log_score, "strange": round(1 - STRANGE, 6)}
        return found | {"unseen": self._profile.unseen, "missing": self._profile.missing}

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each period, and then one for each period of each group.

        Returns
        -------
        pandas.DataFrame
            `period`, `group`, the numbers of `rows` and of `labels`, the `observed` and `predicted` totals, `balance`,
            `coverage`, the shares `over_99` and `over_99.9`, `crps`, `log_score`, the shares of rows that are
            `strange`, have an `unseen` level or have a `missing` value, the columns that `moved` most, and `alarms`.
        """
        return self._table.copy()

    def to_dict(self) -> dict[str, Any]:
        """Give every figure, ready for JSON.

        Returns
        -------
        dict
            "alarms"; "periods", the rows of `to_frame`; "fit", the same figures as measured or expected at the fit; and
            "columns", each one's population stability index by period. A figure that is undefined is None.
        """
        found: dict[str, Any] = {
            "target": self._model.target_name,
            "by": self._by,
            "alarms": [one._asdict() for one in self.alarms],
        }
        found |= {"fit": self._at_fit, "periods": self._table.to_dict("records"), "columns": self._stability.to_dict()}
        return dict(without_nan(found))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that works offline: the alarms, then charts over time.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        from tailwise._report.monitoring import write_monitor  # Matplotlib is slow to import

        write_monitor(self, Path(path))

    @property
    def _overall(self) -> pd.DataFrame:
        return self._table[self._table["group"].isna()].set_index("period")

    @property
    def _about(self) -> str:
        table = self._overall
        size = f"{counted(table['rows'].sum(), 'row')} in {counted(len(table), 'period')}"
        beside = "" if self._model.profile else " The model keeps no record of its columns, so the first rows stand in."
        return f"{size}, {table['labels'].sum():,} with a label.{beside}"

    def _cells(self) -> pd.DataFrame:
        table = self._overall.tail(_N_SHOWN)
        names = [name for name in HEADINGS if table[name].notna().any()]
        cells = {"rows": ["", *map("{:,}".format, table["rows"])]}
        for name in names:
            show = figure if name in ("balance", "crps", "log_score") else percent
            cells[HEADINGS[name]] = [show(value) for value in (self._at_fit[name], *table[name])]
        cells |= {name: ["", *table[name]] for name in ("moved", "alarms")}
        return pd.DataFrame(cells, ["the fit", *table.index])

    def _findings(self) -> list[Finding]:
        """One for each group and check, with its latest message."""
        if not self.alarms:
            return [Finding("good", "No alarm.", "")]
        runs: dict[tuple[str | None, str], list[Alarm]] = {}
        for alarm in self.alarms:
            runs.setdefault((alarm.group, alarm.check), []).append(alarm)
        findings = []
        for (group, check), own in sorted(runs.items(), key=lambda item: item[0][0] is not None)[:_N_LISTED]:
            where = "" if group is None else f" where {self._by} is {group or 'blank'}"
            before = f" Raised before in {abridged([one.period for one in own[:-1]], 4)}." if len(own) > 1 else ""
            findings.append(Finding("bad", f"Alarm in {own[-1].period}{where}: {check}.", own[-1].message + before))
        return findings + [Finding("bad", f"There are {len(runs) - _N_LISTED:,} more.", "")] * (len(runs) > _N_LISTED)

    def __repr__(self) -> str:
        findings = "\n".join(f"- {finding}" for finding in self._findings())
        if moved := self._overall["moved"].iloc[-1]:
            findings += f"\n- In {self._overall.index[-1]}, the columns that moved most are {moved}."
        return "\n\n".join(
            [f"{self._model.target_name}: {self._about}", plain_table(self._cells().drop(columns="moved")), findings]
        )


def monitor_chunks(
    predictor: Predictor, chunks: Iterable[tuple[pd.DataFrame, Any]], time: str, freq: str, by: str | None
) -> Monitor:
    if predictor.model.schema.dense:
        raise InputError("monitor is for one value a row, and this model predicts maps.")
    periods = Periods(str(time), freq, predictor.model.schema)
    tally = Tally(predictor, periods, by)
    tally.add(chunks)
    return Monitor()._judge(predictor.model, tally, periods, by)


def monitor(
    model: Predicting, X: Any, y: ArrayLike | None = None, time: str = "date", freq: str = "M", by: str | None = None
) -> Monitor:
    """Judge a model period by period, and raise an alarm where it or its rows have changed.

    On unchanged data, under 5% of two-year runs raise any alarm.

    Parameters
    ----------
    model : CountRegressor, Regressor or Compound
        A fitted model.
    X : table
        Rows that it has not seen, with the columns `time` and `by`.
    y : array-like of shape (rows,), default=None
        Their labels, of which the latest may be missing. With None, only the rows are judged.
    time : str, default="date"
        A column of dates. If it holds numbers, each is a period.
    freq : str, default="M"
        The periods' length: "D", "W", "M", "Q" or "Y".
    by : str, default=None
        A column. Each of its levels is also monitored on its own.

    Returns
    -------
    Monitor
        Print it, or read its `alarms`, `to_frame()`, `to_dict()` or `report(path)`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import tailwise
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.uniform(20, 80, 3000)})
    >>> model = tailwise.CountRegressor("poisson+linear").fit(X, rng.poisson(5, 3000))
    >>> later = X.assign(month=np.repeat([1, 2, 3], 1000))
    >>> y = rng.poisson(np.where(later["month"] == 3, 6, 5))
    >>> tailwise.monitor(model, later, y, time="month").alarms[0].period
    '3'
    """
    check_model(model, "monitor", takes_maps=True)
    with model._predicting(X) as (predictor, frame):
        return monitor_chunks(predictor, [(frame, y)], time, freq, by)
