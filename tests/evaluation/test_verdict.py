"""How often the verdict accuses a right model, and catches a wrong one. Run this file to print the rates."""

import numpy as np
import pytest

from tailwise._evaluation.chance import total_terms, totals
from tailwise._evaluation.tail_findings import tail_findings
from tailwise._evaluation.total_findings import total_findings
from tailwise.distributions import Gamma, GeneralizedPareto, LogNormal, Normal, Poisson, ZeroInflated
from tailwise.metrics._pit import TAIL_LEVELS, pit_bounds, pit_over

FAMILIES = {
    "Poisson": lambda size: Poisson(3 * size),
    "rare Poisson": lambda size: Poisson(0.05 * size),
    "exponential": lambda size: Gamma(1, size),
    "log-normal, sigma 2": lambda size: LogNormal(np.log(size), 2),
    "Pareto, index 1.5": lambda size: GeneralizedPareto(2 / 3, size * 2 / 3, size),
    "90% zeros, log-normal": lambda size: ZeroInflated(LogNormal(np.log(size), 1), 0.9),
}


def sizes(n_rows):
    return np.random.default_rng(0).lognormal(0, 0.5, n_rows)


def simulated(model, y, signed=False):
    """The scores that the verdict reads, for each row of y, which is (tables, rows)."""
    mean = model.mean()
    terms = total_terms(y, model, mean, model.var(), float(np.mean(y == 0)))
    sums = {name: np.broadcast_to(values, y.shape).sum(1) for name, values in terms.items()}
    low, high = pit_bounds(y, model)
    over = {level: pit_over(low, high, level).sum(1) for level in TAIL_LEVELS}
    n_rows = y.shape[1]
    return [
        totals({name: values[k] for name, values in sums.items()})
        | {
            **dict.fromkeys(["rows", "effective_rows", "weight"], n_rows),
            "balance": None if signed or not labels.any() else mean.sum() / labels.sum(),
            "median_mae": np.abs(labels - mean).mean(),
            "tail": {f"{q:g}": {"observed": over[q][k], "expected": n_rows * (1 - q)} for q in TAIL_LEVELS},
        }
        for k, labels in enumerate(y)
    ]


def rate(findings, tables, word="", tones=("bad",)):
    return np.mean([any(one.tone in tones and word in one.headline for one in findings(table)) for table in tables])


def with_long_tail(model, n_tables, times):
    """Labels that pass the 99.9% quantile this many times too often, and the 99% one as often as they should."""
    share = np.random.default_rng(1).random((n_tables, len(model)))
    return model.isf(np.where(share < 0.001 * times, share / times, share))


def in_groups(tables, n_groups):
    parts = [tables[start : start + n_groups] for start in range(0, len(tables), n_groups)]
    return [part[0] | {"by": "shop", "groups": {str(k): group for k, group in enumerate(part)}} for part in parts]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("n_rows", [50, 1000])
def test_a_right_model_is_rarely_accused(name, n_rows):
    model = FAMILIES[name](sizes(n_rows))
    tables = simulated(model, model.sample(300, 1))
    assert rate(total_findings, tables) < 0.025
    assert rate(tail_findings, tables) < 0.025
    assert rate(total_findings, in_groups(tables, 20), "where") < 0.1


@pytest.mark.parametrize("name", ["Poisson", "exponential", "log-normal, sigma 2", "Pareto, index 1.5"])
def test_a_wrong_total_and_a_short_tail_are_caught(name):
    size = sizes(5000)
    truth = FAMILIES[name](size)
    y = truth.sample(30, 1)
    assert rate(total_findings, simulated(FAMILIES[name](0.72 * size), y), "short") > 0.9
    assert rate(total_findings, simulated(FAMILIES[name](1.5 * size), y)) > 0.85
    assert rate(tail_findings, simulated(truth, with_long_tail(truth, 10, 8)), "99.9% quantile is exceeded") == 1


def test_one_huge_label_accuses_only_a_model_that_rules_it_out():
    for name, tone in (("Pareto, index 1.5", "neutral"), ("exponential", "bad")):
        model = FAMILIES[name](sizes(2000))
        y = model.sample(1, 1)
        y[0, 0] = y.sum()
        (finding,) = total_findings(*simulated(model, y))
        assert finding.tone == tone and "short" in finding.headline


def test_a_huge_label_does_not_make_up_for_means_that_are_too_high():
    y = FAMILIES["Pareto, index 1.5"](sizes(2000)).sample(1, 1)
    model = FAMILIES["Pareto, index 1.5"](1.5 * sizes(2000))
    y[0, 0] += 1.01 * model.mean().sum() - y.sum()
    assert "hide an error" in next(total_findings(*simulated(model, y))).headline


def test_the_worst_group_is_named():
    model = Gamma(1, sizes(1000))
    y = model.sample(20, 1) * np.select([np.arange(20) == 7, np.arange(20) == 9], [2, 0.7], 1)[:, None]
    _, finding = total_findings(*in_groups(simulated(model, y), 20))
    assert finding.tone == "bad" and "short where shop is '7'" in finding.headline and "worst of 2" in finding.detail


def test_totals_with_no_ratio():
    signed = Normal(np.zeros(1000), 1)
    y = signed.sample(1, 1)
    assert not list(total_findings(*simulated(signed, y, signed=True)))
    assert f"too low by {y.sum() + 500:.0f}" in next(total_findings(*simulated(signed, y + 0.5, signed=True))).headline
    assert "too high by 100" in next(total_findings(*simulated(Poisson(np.ones(100)), np.zeros((1, 100))))).headline
    endless = GeneralizedPareto(np.full(100, 1.2))
    assert "infinite" in next(total_findings(*simulated(endless, endless.sample(1, 1)))).headline


def test_a_tail_that_is_too_long_is_named():
    tables = simulated(LogNormal(np.zeros(3000), 1.5), LogNormal(np.zeros(3000), 1).sample(5, 1))
    assert rate(tail_findings, tables, "far too seldom", ("neutral",)) == 1


if __name__ == "__main__":
    print("family, rows: false alarms (total, tail, any of 20 groups); caught (28% short, 39% high, tail 8 times)")
    for name, family in FAMILIES.items():
        for n_rows in (200, 1000, 5000):
            size = sizes(n_rows)
            truth = family(size)
            y = truth.sample(2000, 1)
            right = simulated(truth, y)
            rates = [rate(total_findings, right), rate(tail_findings, right)]
            rates.append(rate(total_findings, in_groups(right, 20), "where"))
            rates += [rate(total_findings, simulated(family(times * size), y[:300])) for times in (0.72, 1.39)]
            rates.append(rate(tail_findings, simulated(truth, with_long_tail(truth, 200, 8))))
            print(f"{name}, {n_rows}:", *(f"{share:.1%}" for share in rates), flush=True)
