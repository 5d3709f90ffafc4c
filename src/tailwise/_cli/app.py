"""The commands and their flags. Each imports its work only when it runs."""

import importlib.metadata
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tailwise._cli import options as flags
from tailwise._cli.options import Json, Learning, Machine, ModelFile, ModelOut, Reading, Table, with_groups

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tailwise {importlib.metadata.version('tailwise')}")
        raise typer.Exit


@app.callback()
def tailwise_(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Predict whole, trustworthy distributions for counts and long-tailed values."""


@app.command()
@with_groups
def fit(table: Table, learning: Learning, options: flags.FitOptions, reading: Reading, machine: Machine) -> None:
    """Train a model on a table."""
    from tailwise._cli import fitting

    fitting.fit(table, learning, options, reading, machine)


@app.command()
@with_groups
def predict(model: ModelFile, table: Table, options: flags.PredictOptions, reading: Reading, machine: Machine) -> None:
    """Write a prediction, an interval and more for each row."""
    from tailwise._cli import predicting

    predicting.predict(model, table, options, reading, machine)


@app.command()
@with_groups
def evaluate(
    model: ModelFile, table: Table, options: flags.EvaluateOptions, reading: Reading, machine: Machine
) -> None:
    """Score a model on labelled rows that it has not seen."""
    from tailwise._cli import evaluating

    evaluating.evaluate(model, table, options, reading, machine)


@app.command()
@with_groups
def calibrate(
    model: ModelFile,
    table: Table,
    *,
    out: ModelOut,
    by: Annotated[
        str | None, Option(metavar="COL", help="Guarantee the coverage within each level of this column.")
    ] = None,
    reading: Reading,
    machine: Machine,
) -> None:
    """Make a model's intervals conformal, on fresh labelled rows."""
    from tailwise._cli import evaluating

    evaluating.calibrate(model, table, out, by, reading, machine)


@app.command()
@with_groups
def update(model: ModelFile, table: Table, *, out: ModelOut, reading: Reading, machine: Machine) -> None:
    """Bring a model's mean, spread and tails up to date, on recent labelled rows."""
    from tailwise._cli import maintaining

    maintaining.update(model, table, out, reading, machine)


@app.command()
@with_groups
def monitor(model: ModelFile, table: Table, options: flags.MonitorOptions, reading: Reading, machine: Machine) -> None:
    """Check a model period by period, with or without labels. The exit status is 3 on an alarm."""
    from tailwise._cli import maintaining

    maintaining.monitor(model, table, options, reading, machine)


@app.command()
@with_groups
def compare(
    table: Table, learning: Learning, options: flags.CompareOptions, reading: Reading, machine: Machine
) -> None:
    """Find which method is best on a table. Run it again after an interruption, and it resumes."""
    from tailwise._cli import fitting

    fitting.compare(table, learning, options, reading, machine)


@app.command()
@with_groups
def explain(model: ModelFile, table: Table, options: flags.ExplainOptions, reading: Reading, machine: Machine) -> None:
    """Write each column's contribution to each row's prediction."""
    from tailwise._cli import explaining

    explaining.explain(model, table, options, reading, machine)


@app.command()
@with_groups
def relativities(
    model: ModelFile, table: Table, options: flags.RelativityOptions, reading: Reading, machine: Machine
) -> None:
    """Write the ratio of the mean at each level of each column to the mean at its base level."""
    from tailwise._cli import explaining

    explaining.relativities(model, table, options, reading, machine)


@app.command()
def compound(
    frequency: Annotated[Path, typer.Argument(help="A model of how many claims a row has.")],
    severity: Annotated[Path, typer.Argument(help="A model of the size of one claim.")],
    *,
    out: ModelOut,
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The column of each row's total cost. By default, the severity's target."),
    ] = None,
) -> None:
    """Join a frequency model and a severity model into a model of each row's total cost."""
    from tailwise._cli import compounding

    compounding.compound(frequency, severity, out, target)


@app.command()
@with_groups
def forecast(
    history: flags.History,
    series: flags.SeriesOptions,
    options: flags.ForecastOptions,
    reading: Reading,
    machine: Machine,
) -> None:
    """Forecast each series' next steps, or their totals."""
    from tailwise._cli import forecasting

    forecasting.forecast(history, series, options, reading, machine)


@app.command()
@with_groups
def backtest(
    history: flags.History,
    series: flags.SeriesOptions,
    options: flags.BacktestOptions,
    *,
    json: Json = False,
    reading: Reading,
    machine: Machine,
) -> None:
    """Score forecasts of the latest windows, each from the rows before it."""
    from tailwise._cli import forecasting

    forecasting.backtest(history, series, options, json, reading, machine)


@app.command()
def inspect(model: ModelFile, json: Json = False) -> None:
    """Show what a model is, and which columns it needs."""
    from tailwise._cli import inspecting

    inspecting.inspect(model, json)


@app.command()
def export(model: ModelFile, *, out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")]) -> None:
    """Write a table model as ONNX, to be run without PyTorch."""
    from tailwise._cli import inspecting

    inspecting.export(model, out)
