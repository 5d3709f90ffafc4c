"""`compound`, and the terms that `predict` gives such a model."""

from pathlib import Path

from tailwise._model.compound import CompoundModel, Term
from tailwise._model.fitted import Model
from tailwise._persistence import model_file
from tailwise._utils import InputError, check_writable


def compound(frequency: Path, severity: Path, out: Path, target: str | None) -> None:
    check_writable(out, [frequency, severity])
    settings = {}
    models = []
    for name, path in (("frequency", frequency), ("severity", severity)):
        settings[name], saved, _ = model_file.read(path, None)
        models.append(model_file.of_one_fit(saved, path, f"the {name}"))
    model = CompoundModel(models[0], models[1], target or models[1].target_name)
    model_file.write(out, settings, model)
    print(f"Saved {out}: the sum of {models[0].target_name!r} values of {models[1].target_name!r}, for each row.")


def with_terms(model: Model, deductible: str | None, limit: str | None) -> Model:
    if isinstance(model, CompoundModel):
        return model.with_terms(_term(deductible), _term(limit)).as_model()
    if deductible is not None or limit is not None:
        raise InputError(
            "--deductible and --limit act on each claim of a model from `tailwise compound`. For a layer of this "
            "model's own target, use --layer."
        )
    return model


def _term(text: str | None) -> Term:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
