"""The commands' flags, each declared once."""

import dataclasses
import functools
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

Table = Annotated[Path, Argument(help="CSV, TSV, JSON Lines, xlsx, Parquet, or a folder of Parquet files.")]
ModelFile = Annotated[Path, Argument(help="A model from `tailwise fit`.")]
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The model file to write.")]
Method = Annotated[str, Option(metavar="NAME", help="auto, ddpn, uvote, or parts such as sqinv+lds+fds.")]
History = Annotated[Path, Argument(help="A table with one row for each series and time.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report that works offline.")]
Point = Annotated[Literal["mean", "median", "mode", "vote"] | None, Option(help="By default, the method's own point.")]
RareFocus = Annotated[float | None, Option(metavar="P", help="0 to 1: a median that leans towards rare values.")]


def _flag(panel: str, text: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


_file = functools.partial(_flag, "Reading files")
_columns = functools.partial(_flag, "Columns")
_model = functools.partial(_flag, "Model")
_media = functools.partial(_flag, "Text, images and points")
_machine = functools.partial(_flag, "Machine")


@dataclass(frozen=True)
class Reading:
    decimal: Annotated[Literal["point", "comma"] | None, _file("The decimal mark, if the values are ambiguous.")] = None
    dates: Annotated[Literal["day-first", "month-first"] | None, _file("How to read 03/04/2024.")] = None
    missing: Annotated[list[str] | None, _file("One more spelling of a missing value, such as -999.", "WORD")] = None
    encoding: Annotated[str | None, _file("For text not in UTF-8, UTF-16 or Windows-1252.", "NAME")] = None
    sheet: Annotated[str | None, _file("The sheet of a workbook.", "NAME")] = None
    files: Annotated[Path | None, _file("Holds images or clouds. By default, the table's folder.", "FOLDER_OR_ZIP")] = (
        None
    )
    encoder: Annotated[
        list[str] | None, _media("A Transformers name or folder, or resnet18. COL=NAME sets one column's.", "NAME")
    ] = None


@dataclass(frozen=True)
class Machine:
    threads: Annotated[int | None, _machine("By default, one for each core.", "N")] = None
    device: Annotated[str, _machine("auto, cpu, cuda, cuda:1 and so on.", "NAME")] = "auto"
    quiet: Annotated[bool, _machine("Show no progress.", None, "--quiet")] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "_started", time.monotonic())  # before PyTorch is imported

    @property
    def started(self) -> float:
        return vars(self)["_started"]

    @property
    def settings(self) -> dict[str, Any]:
        return {"n_threads": self.threads, "device": self.device, "verbose": not self.quiet}


@dataclass(frozen=True, kw_only=True)
class Modelling:
    """What a table's model and a forecaster share."""

    kind: Annotated[Literal["count", "continuous"] | None, _model("By default, inferred from the target.")] = None
    members: Annotated[int, _model("The size of the ensemble.", "N")] = 5
    effort: Annotated[Literal["low", "medium", "high"], _model("Trades time for quality.")] = "medium"
    bounds: Annotated[
        str | None, _model("Such as 1,5 or 0,. Labels on a bound are censored, except a binomial's.", "LOW,HIGH")
    ] = None
    time_limit: Annotated[float | None, _model("Give the best model that fits in this time.", "SECONDS")] = None
    seed: Annotated[int, _model("One seed gives one fit on a CPU.", "N")] = 0
    exposure: Annotated[str | None, _columns("What the mean is proportional to, such as years insured.", "COL")] = None
    censored: Annotated[str | None, _columns("True where the real value is at least the label.", "COL")] = None
    increasing: Annotated[list[str] | None, _columns("The target never falls as this column rises.", "COL")] = None
    decreasing: Annotated[list[str] | None, _columns("The target never rises as this column does.", "COL")] = None
    drop: Annotated[list[str] | None, _columns("A column to ignore. Repeat it for more.", "COL")] = None
    category: Annotated[list[str] | None, _columns("A column of codes that look like numbers.", "COL")] = None


@dataclass(frozen=True)
class Learning(Modelling):
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")]
    valid: Annotated[Path | None, _model("Validation rows, for early stopping and calibration.", "TABLE")] = None
    event: Annotated[str | None, _columns("False where the real value is more than the label.", "COL")] = None
    upper: Annotated[str | None, _columns("The real value is between the label and this. Blank is open.", "COL")] = None
    entry: Annotated[str | None, _columns("A row is in the table only because its value passed this.", "COL")] = None
    trials: Annotated[str | None, _columns("The count is out of so many.", "COL")] = None
    weight: Annotated[str | None, _columns("How much each row counts.", "COL")] = None
    group: Annotated[str | None, _columns("Marks related rows, which stay in one validation fold.", "COL")] = None
    time: Annotated[str | None, _columns("Dates or periods, if new rows will come later than these.", "COL")] = None
    text: Annotated[list[str] | None, _media("A column of texts.", "COL")] = None
    text_pair: Annotated[str | None, _media("Two columns of texts to compare.", "A,B")] = None
    image: Annotated[list[str] | None, _media("A column of image files.", "COL")] = None
    points: Annotated[list[str] | None, _media("A column of .npy or .ply files.", "COL")] = None
    dense: Annotated[bool, _media("The target names a map, with a value for each pixel.", None, "--dense")] = False
    invalid: Annotated[str, _media("An unlabelled pixel: a number, none, or auto (0 in an image).", "VALUE")] = "auto"
    finetune: Annotated[list[str] | None, _media("How many of the encoder's last blocks train, or all.", "N")] = None


@dataclass(frozen=True)
class FitOptions:
    out: ModelOut
    method: Method = "auto"
    checkpoint: Annotated[Path | None, Option(metavar="FOLDER", help="Where to keep the state of training.")] = None
    resume: Annotated[bool, Option("--resume", help="Resume from the checkpoint of this same command.")] = False


@dataclass(frozen=True, kw_only=True)
class Asked:
    """The columns to write, beside the usual ones."""

    coverage: Annotated[float, Option(help="The probability of the interval from lower to upper.")] = 0.9
    quantiles: Annotated[str | None, Option(metavar="Q,Q", help="More columns, such as 0.05,0.5,0.95.")] = None
    exceed: Annotated[
        str | None, Option(metavar="X,X", help="Columns for the probability of exceeding each value.")
    ] = None
    layer: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="A column for the mean amount in a layer: 500,5000 or 500,.")
    ] = None
    shortfall: Annotated[
        float | None, Option(metavar="Q", help="A column for the mean beyond a quantile, such as 0.995.")
    ] = None


@dataclass(frozen=True)
class PredictOptions(Asked):
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .csv.gz or .parquet file. Maps go beside it.")]
    given_above: Annotated[
        str | None, Option(metavar="COL", help="Predict each row given that it has passed this column's value.")
    ] = None
    point: Point = None
    rare_focus: RareFocus = None
    keep: Annotated[list[str] | None, Option(metavar="COL", help="A column to copy to the output.")] = None
    total: Annotated[bool, Option("--total", help="Write the total over all rows.")] = False
    total_by: Annotated[
        list[str] | None, Option(metavar="COL", help="Write a total for each level of this column. It can repeat.")
    ] = None
    deductible: Annotated[
        str | None, Option(metavar="N|COL", help="For a compound model: the deductible of each claim.")
    ] = None
    limit: Annotated[str | None, Option(metavar="N|COL", help="For a compound model: the most paid on each claim.")] = (
        None
    )

    @property
    def is_total(self) -> bool:
        return self.total or bool(self.total_by)


@dataclass(frozen=True)
class EvaluateOptions:
    json: Json = False
    report: Report = None
    ood: Annotated[Path | None, Option(metavar="TABLE", help="Out-of-distribution rows, to test ood_score on.")] = None
    by: Annotated[str | None, Option(metavar="COL", help="Also score within each level of this column.")] = None
    point: Point = None
    rare_focus: RareFocus = None
    against: Annotated[str | None, Option(metavar="COL", help="Other predictions of the mean, such as a tariff.")] = (
        None
    )
    weight: Annotated[str | None, Option(metavar="COL", help="How much each row counts.")] = None


@dataclass(frozen=True)
class MonitorOptions:
    time: Annotated[str, Option(metavar="COL", help="Dates, or numbered periods.")]
    freq: Annotated[str, Option(metavar="NAME", help="The periods' length: D, W, M, Q or Y.")] = "M"
    by: Annotated[str | None, Option(metavar="COL", help="Also check within each level of this column.")] = None
    json: Json = False
    report: Report = None


@dataclass(frozen=True)
class RelativityOptions:
    out: Annotated[Path, Option(metavar="FILE", help="A table such as .csv, or a picture: .png, .svg or .pdf.")]
    base: Annotated[list[str] | None, Option(metavar="COL=LEVEL", help="By default, the commonest level.")] = None
    coverage: Annotated[float, Option(help="The share of true relativities that the intervals should hold.")] = 0.9


@dataclass(frozen=True)
class CompareOptions:
    methods: Annotated[str | None, Option(metavar="A,B", help="By default a few. The baseline always runs.")] = None
    test: Annotated[Path | None, Option(metavar="TABLE", help="By default each seed tests another fifth.")] = None
    seeds: Annotated[int, Option(metavar="N", help="How many times to fit each method.")] = 3
    rare_focus: RareFocus = None
    json: Json = False
    report: Report = None
    checkpoint: Annotated[Path | None, Option(metavar="FOLDER", help="Keeps finished fits. By default, a cache.")] = (
        None
    )


@dataclass(frozen=True)
class SeriesOptions(Modelling):
    target: Annotated[str | None, Option(metavar="COL", help="The column to forecast.")] = None
    time: Annotated[str | None, Option(metavar="COL", help="Dates, or numbered periods.")] = None
    horizon: Annotated[int | None, Option(metavar="N", help="How many steps to forecast.")] = None
    series: Annotated[list[str] | None, Option(metavar="COL", help="Tells series apart. It can repeat.")] = None
    known: Annotated[list[str] | None, Option(metavar="COL", help="A column that is known ahead, such as price.")] = (
        None
    )
    freq: Annotated[str | None, Option(metavar="NAME", help="Such as D or W-MON. By default it is found.")] = None
    seasons: Annotated[list[int] | None, Option(metavar="N", help="A season's steps. It can repeat.")] = None
    holidays: Annotated[str | None, Option(metavar="NAME", help="Such as GB or DE-BY, or a column of them.")] = None
    sum: Annotated[bool, Option("--sum", help="Add up order lines, to the periods of --freq.")] = False
    wide: Annotated[bool, Option("--wide", help="The table has a column for each period.")] = False
    gaps: Annotated[Literal["missing", "zero"], Option(help="What an absent row means.")] = "missing"
    method: Method = "auto"


@dataclass(frozen=True)
class ForecastOptions(Asked):
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .csv.gz or .parquet file.")]
    future: Annotated[Path | None, Option(metavar="TABLE", help="The known columns, for every series and step.")] = None
    total_by: Annotated[list[str] | None, Option(metavar="COL", help="Write totals, not steps. It can repeat.")] = None
    steps: Annotated[str | None, Option(metavar="N|N-M|COL", help="Write totals over these steps: a lead time.")] = None
    save: Annotated[Path | None, Option(metavar="MODEL", help="Also write the model.")] = None
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="Use a saved model, with no new fit.")] = None
    report: Report = None


@dataclass(frozen=True)
class BacktestOptions:
    windows: Annotated[int, Option(metavar="N", help="How many horizons to go back.")] = 3
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="Score a saved model, with no refit.")] = None
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the forecasts beside the outcomes.")] = None
    report: Report = None


@dataclass(frozen=True)
class ExplainOptions:
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv, .csv.gz or .parquet file.")]
    of: Annotated[str, Option(metavar="WHAT", help="mean, sd, or a quantile's probability, such as 0.95.")] = "mean"
    background: Annotated[Path | None, Option(metavar="TABLE", help="The rows to compare with. By default, TABLE.")] = (
        None
    )
    keep: Annotated[list[str] | None, Option(metavar="COL", help="A column to copy to the output.")] = None
    report: Report = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each dataclass among the command's parameters into flags, and gather them again for the call."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)}
    flags = {name: inspect.signature(group).parameters for name, group in groups.items()}
    spread = [flag for p in parameters for flag in (flags[p.name].values() if p.name in flags else [p])]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        gathered = {name: group(**{flag: given.pop(flag) for flag in flags[name]}) for name, group in groups.items()}
        command(**gathered, **given)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in spread}
    return run
