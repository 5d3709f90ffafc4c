"""The result of a comparison: who is best, and whether that is more than noise."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tailwise._data.target.histogram import REGIONS
from tailwise._evaluation.evaluation import without_nan
from tailwise._evaluation.finding import Finding
from tailwise._evaluation.rows import COVERAGE
from tailwise._utils import counted, figure, percent, plain_table

COLUMNS = {"crps": "CRPS", "mae": "MAE"} | {f"mae_{region}": f"MAE {region}" for region in REGIONS}
INEXACT_COLUMNS = {"log_score": "log score", "brier": "Brier"}
_SHARES = {"concordance": "concordance", "coverage": f"in {COVERAGE:.0%} interval", "pit_coverage": "by PIT"}
_AIMS = {"crps": "the whole distribution (CRPS)", "mae": "one number (MAE)", "mae_few": "rare values (MAE few)"}
_AIMS |= {"log_score": "the whole distribution (log score)", "brier": "survival probabilities (Brier)"}
LEGEND = (
    "The mean ± the standard deviation over seeds; lower is better. * marks a column's best, and ~ a score that is "
    "within the noise of it."
)


def _columns(scores: pd.DataFrame) -> dict[str, str]:
    return COLUMNS if "crps" in scores else INEXACT_COLUMNS


def noise(differences: pd.DataFrame) -> float:
    """Two standard errors of a mean paired difference, from the variation over seeds and over test rows."""
    by_seed = differences.groupby("seed")["gap"].mean()
    by_cluster = (differences["gap"] - differences["gap"].mean()).groupby(differences["cluster"]).sum()
    if len(by_cluster) < 2:
        return np.inf
    of_rows = by_cluster.var() * len(by_cluster) / len(differences) ** 2
    return float(2 * np.sqrt(of_rows + (by_seed.var() / len(by_seed) if len(by_seed) > 1 else 0)))


class Comparison:
    """What `compare` returns. Print it, or take its figures from `table` or `to_dict`.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each method, ranked by CRPS. Each error has a column, one with `_sd` and one with `_within_noise`.
        `coverage` is the share of labels in the 90% interval, as in `evaluate`. `pit_coverage` counts a label on an
        end of the interval only in part, which is fair to counts. If labels are censored or truncated, the scores are
        `log_score`, which ranks the methods, `brier`, `concordance` and `pit_coverage`.
    """

    table: pd.DataFrame
    _about: dict[str, Any]

    @classmethod
    def _of(cls, results: pd.DataFrame, about: dict[str, Any]) -> Self:
        """`results` has a row for each method, seed and test row."""
        columns = _columns(results)
        shares = [name for name in _SHARES if name in results]
        for position, region in enumerate(REGIONS if "region" in results else ()):
            results[f"mae_{region}"] = results["mae"].where(results["region"] == position)
        for name in (*columns, *shares):  # so that each fit's unweighted mean is its weighted one
            weight = results["weight"].where(results[name].notna())
            results[name] *= weight / weight.groupby([results["method"], results["seed"]]).transform("mean")
        by_fit = results.groupby(["method", "seed"], sort=False)[[*columns, *shares, "seconds"]]
        by_seed = by_fit.mean().groupby("method", sort=False)
        means = by_seed.mean().astype(float).sort_values(list(columns)[:2], kind="stable")
        table = means.join(by_seed.std()[list(columns)].add_suffix("_sd"))
        for name in columns:
            paired = results.pivot(index=["seed", "row", "cluster"], columns="method", values=name).dropna()
            table[f"{name}_within_noise"] = False
            if len(paired):
                best = means[name].idxmin()
                for method in means.index:
                    gaps = (paired[method] - paired[best]).rename("gap").reset_index()
                    table.loc[method, f"{name}_within_noise"] = means[name][method] - means[name][best] <= noise(gaps)
        comparison = cls()
        comparison.table = table
        seeds = sorted(results["seed"].unique().tolist())
        comparison._about = about | {"seeds": seeds, "test_rows": round(len(results) / len(table) / len(seeds))}
        return comparison

    @property
    def _headings(self) -> dict[str, str]:
        """Of the scores for which lower is better."""
        return _columns(self.table)

    @property
    def best(self) -> str:
        """The name of the method with the lowest CRPS or, for censored labels, log score."""
        return next(method for method in self.table.index if "rare focus" not in method)

    def to_dict(self) -> dict[str, Any]:
        """Give every figure, ready for JSON.

        Returns
        -------
        dict
            "methods" holds the rows of `table`, and "verdict" the findings in words. An undefined figure is None.
        """
        methods = self.table.reset_index().to_dict("records")
        verdict = list(map(str, self._summarise()))
        return dict(without_nan(self._about | {"best": self.best, "methods": methods, "verdict": verdict}))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that works offline.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        from tailwise._report.pages import write_comparison  # Matplotlib is slow to import

        write_comparison(self, Path(path))

    def __repr__(self) -> str:
        findings = "\n".join(f"- {finding}" for finding in self._summarise())
        return "\n\n".join([self._title(), plain_table(self._cells()), LEGEND, findings])

    def _title(self) -> str:
        about = self._about
        seeds = counted(len(about["seeds"]), "seed")
        rows = counted(about["test_rows"], "test row")
        return f"{about['target']} ({about['kind']}): {seeds}, each scored on {rows}"

    def _cells(self) -> pd.DataFrame:
        table = self.table
        cells = {}
        for name, heading in _columns(table).items():
            marks = np.select([table[name] == table[name].min(), table[f"{name}_within_noise"]], [" *", " ~"], "  ")
            spreads = ["" if np.isnan(sd) else f" ± {figure(sd, 2)}" for sd in table[f"{name}_sd"]]
            cells[heading] = [figure(x, 4) + sd + mark for x, sd, mark in zip(table[name], spreads, marks, strict=True)]
        cells |= {heading: list(map(percent, table[name])) for name, heading in _SHARES.items() if name in table}
        cells["fit"] = [f"{seconds:.1f} s" for seconds in table["seconds"]]
        return pd.DataFrame(cells, [f"{rank}. {method}" for rank, method in enumerate(table.index, 1)])

    def _summarise(self) -> list[Finding]:
        findings = []
        plain = self._about["plain"]
        for name, aim in _AIMS.items():
            table = self.table[(name != "crps") | ~self.table.index.str.contains("rare focus")]
            if name not in table or table[name].isna().all():
                continue
            best = table[name].idxmin()
            details = []
            if best != plain and name != "log_score" and table[name][plain] > 0:
                gain = 1 - table[name][best] / table[name][plain]
                details.append(f"It has {percent(gain)} less error than the baseline, {plain}.")
            if close := [method for method in table.index[table[f"{name}_within_noise"]] if method != best]:
                details.append(f"Its lead is within the noise over: {'; '.join(close)}.")
            elif len(table) > 1:
                details.append("Its lead is more than noise.")
            findings.append(Finding("neutral" if close else "good", f"For {aim}, {best} is best.", " ".join(details)))
        if len(self._about["seeds"]) == 1:
            detail = "The noise is the sampling error of the test rows only, and not that of training."
            findings.append(Finding("neutral", "There was one seed.", detail))
        return findings
