"""`explain` and `relativities`."""

from pathlib import Path

from tailwise._cli.inputs import note, source
from tailwise._cli.options import ExplainOptions, Machine, Reading, RelativityOptions
from tailwise._cli.predicting import open_predictor
from tailwise._data.columns.frame import as_frame, listed
from tailwise._data.io.writing import table_format, write_table
from tailwise._explanation.explanation import explain_frame, read_rows
from tailwise._explanation.parts import Answer
from tailwise._explanation.relativities import relativities_of
from tailwise._model.columns import beside
from tailwise._utils import InputError, check_writable, counted, replacing


def _answer(text: str) -> Answer:
    try:
        return "mean" if text == "mean" else "sd" if text == "sd" else float(text)
    except ValueError:
        raise InputError(
            f"--of must be mean, sd or a quantile's probability, such as 0.95, but it is {text!r}."
        ) from None


def explain(model: Path, table: Path, options: ExplainOptions, reading: Reading, machine: Machine) -> None:
    of = _answer(options.of)
    table_format(options.out)
    for output in filter(None, (options.out, options.report)):
        check_writable(output, [model, table, options.background])
    frame = as_frame(source(table, reading).read())
    background = None if options.background is None else as_frame(source(options.background, reading).read())
    kept = frame[listed(frame, options.keep, "named by --keep")]
    with open_predictor(model, table, reading, machine) as predictor:
        if predictor.model.schema.dense:
            raise InputError("explain is for one value a row, and this model predicts maps.")
        why = explain_frame(predictor, frame, background, of)
        columns = {"prediction": why.base + why.parts.sum(axis=1).to_numpy(), "base": why.base}
        taken = {*columns, *kept}
        parts = {
            name: part.to_numpy()
            for name, part in why.parts.items()
            if name not in {*kept, predictor.model.target_name} or part.any()
        }
        columns |= {f"part_{name}" if name in taken else name: part for name, part in parts.items()}
        n_written = write_table([beside(kept, columns)], options.out)
        if options.report is not None:
            from tailwise._report.explanations import write_explanation

            usual = frame if background is None else background
            some = usual.sample(min(len(usual), 2000), random_state=0)
            about = f"the {counted(len(usual), 'row')} of {(options.background or table).name}"
            write_explanation(why, predictor, read_rows(predictor, some), about, options.report)
            note(f"Wrote {options.report}.")
    if background is None:
        note("These rows are compared with each other. To compare them with others, pass --background.")
    print(f"Wrote the parts of {counted(n_written, 'row')} to {options.out}.")


def relativities(model: Path, table: Path, options: RelativityOptions, reading: Reading, machine: Machine) -> None:
    is_picture = options.out.suffix.lower() in (".png", ".svg", ".pdf")
    if not is_picture:
        table_format(options.out)
    check_writable(options.out, [model, table])
    if not all("=" in item for item in options.base or ()):
        raise InputError(f"--base must be a column and its level, such as area=north, but it is {options.base!r}.")
    base = dict(item.split("=", 1) for item in options.base or ())
    with open_predictor(model, table, reading, machine) as predictor:
        found = relativities_of(predictor, as_frame(source(table, reading).read()), base, options.coverage)
    if is_picture:
        from tailwise import plots  # Matplotlib is slow to import

        with replacing(options.out) as temporary:
            plots.relativities(found).savefig(temporary, format=options.out.suffix[1:].lower(), dpi=150)
    else:
        write_table([found], options.out)
    print(f"Wrote the relativities of {counted(found['column'].nunique(), 'column')} to {options.out}.")
