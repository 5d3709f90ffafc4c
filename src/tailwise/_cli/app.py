"""The commands and their flags. Each imports its work only when it runs."""

import importlib.metadata
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tailwise._cli.options import (
    Json,
    Learning,
    Machine,
    ModelFile,
    Point,
    RareFocus,
    Reading,
    Report,
    Table,
    with_groups,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The model file to write.")]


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
def fit(
    table: Table,
    *,
    learning: Learning,
    out: ModelOut,
    method: Annotated[str, Option(metavar="NAME", help="auto, ddpn, uvote, or parts such as sqinv+lds+fds.")] = "auto",
    checkpoint: Annotated[Path | None, Option(metavar="FOLDER", help="Where to keep the state of training.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint of this same command.")] = False,
    reading: Reading,
    machine: Machine,
) -> None:
    """Train a model on a table."""
    from tailwise._cli import fitting

    fitting.fit(table, out, method, checkpoint, resume, learning, reading, machine)


@app.command()
@with_groups
def predict(
    model: ModelFile,
    table: Table,
    *,
    out: Annotated[
        Path, Option(metavar="FILE", help="A .csv, .tsv, .csv.gz or .parquet file to write. Maps go beside it.")
    ],
    coverage: Annotated[float, Option(help="The share that lower and upper should hold.")] = 0.9,
    quantiles: Annotated[str | None, Option(metavar="Q,Q", help="More columns, such as 0.05,0.5,0.95.")] = None,
    point: Point = None,
    rare_focus: RareFocus = None,
    keep: Annotated[list[str] | None, Option(metavar="COL", help="A column to copy to the output.")] = None,
    total_by: Annotated[str | None, Option(metavar="COL", help="Write each level's total, not each row.")] = None,
    reading: Reading,
    machine: Machine,
) -> None:
    """Write a prediction, an interval and more for each row."""
    from tailwise._cli import predicting

    options = predicting.PredictOptions.of(coverage, quantiles, point, rare_focus, keep or [], total_by)
    predicting.predict(model, table, out, options, reading, machine)


@app.command()
@with_groups
def evaluate(
    model: ModelFile,
    table: Table,
    *,
    json: Json = False,
    report: Report = None,
    ood: Annotated[Path | None, Option(metavar="TABLE", help="Strange rows, to see if they are told apart.")] = None,
    by: Annotated[str | None, Option(metavar="COL", help="Also score within each level of this column.")] = None,
    point: Point = None,
    rare_focus: RareFocus = None,
    reading: Reading,
    machine: Machine,
) -> None:
    """Score a model on labelled rows that it has not seen."""
    from tailwise._cli import evaluating

    evaluating.evaluate(model, table, json, report, ood, by, point, rare_focus, reading, machine)


@app.command()
@with_groups
def calibrate(
    model: ModelFile,
    table: Table,
    *,
    out: ModelOut,
    by: Annotated[str | None, Option(metavar="COL", help="Hold within each level of this column.")] = None,
    reading: Reading,
    machine: Machine,
) -> None:
    """Make a model's intervals conformal, on fresh labelled rows."""
    from tailwise._cli import evaluating

    evaluating.calibrate(model, table, out, by, reading, machine)


@app.command()
@with_groups
def compare(
    table: Table,
    *,
    learning: Learning,
    methods: Annotated[
        str | None, Option(metavar="A,B", help="By default a sensible few. The plain model is always run.")
    ] = None,
    test: Annotated[Path | None, Option(metavar="TABLE", help="By default each seed holds out another fifth.")] = None,
    seeds: Annotated[int, Option(metavar="N", help="How many times to fit each method.")] = 3,
    rare_focus: RareFocus = None,
    json: Json = False,
    report: Report = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where to keep finished fits' scores. By default, your cache.")
    ] = None,
    reading: Reading,
    machine: Machine,
) -> None:
    """Find which method is best on a table. Run it again after an interruption, and it goes on."""
    from tailwise._cli import fitting

    options = {"methods": methods, "n_seeds": seeds, "rare_focus": rare_focus, "checkpoint": checkpoint}
    fitting.compare(table, test, json, report, options, learning, reading, machine)


@app.command()
def inspect(model: ModelFile, json: Json = False) -> None:
    """Show what a model is, and which columns it needs."""
    from tailwise._cli import describing

    describing.inspect(model, json)


@app.command()
def export(model: ModelFile, *, out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")]) -> None:
    """Write a table model as ONNX, to be run without PyTorch."""
    from tailwise._cli import describing

    describing.export(model, out)
