"""An MLflow flavour, for MLflow's registry, server and batch scoring. It needs the extra `mlflow`."""

import json
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tailwise._cli.asked import check_asked
from tailwise._cli.compounding import with_terms
from tailwise._cli.options import PredictOptions
from tailwise._cli.predicting import row_columns
from tailwise._data.validation import aligned
from tailwise._estimators.predicting import check_model
from tailwise._model.config import Location
from tailwise._model.fitted import Model
from tailwise._model.predictor import Predictor
from tailwise._persistence import model_file
from tailwise._utils import InputError

try:
    import mlflow
    from mlflow.exceptions import MlflowException
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType
except ImportError as error:
    raise ImportError('tailwise.mlflow needs MLflow: pip install "tailwise[mlflow]"') from error

__all__ = ["load_model", "log_model", "save_model"]

_FILE = "model.tailwise"
_SCORING = ["numpy", "scipy", "pandas", "pyarrow", "numba", "safetensors", "lazy-loader", "platformdirs", "joblib"]
_SCORING += ["chardet", "python-calamine", "typer", "holidays", "tailwise"]
_OUTPUTS = ["prediction", "mean", "median", "sd", "lower", "upper", "aleatoric_var", "epistemic_var", "ood_score"]
_LISTS = ["quantiles", "exceed", "layer"]


def _signature(model: Model) -> ModelSignature:
    """Inputs are of any type, since MLflow would refuse a whole number for a double, and name no column."""
    inputs: list[Any] = [ColSpec(AnyType(), name) for name in model.schema.needed]
    params = [ParamSpec("coverage", "double", 0.9), ParamSpec("point", "string", model.point)]
    params += [ParamSpec(name, "double", [], (-1,)) for name in _LISTS]
    params += [ParamSpec("shortfall", "double", 0.0)]
    if not isinstance(model, Model):
        params += [ParamSpec("deductible", "double", 0.0), ParamSpec("limit", "double", 0.0)]
    return ModelSignature(Schema(inputs), Schema([ColSpec("double", name) for name in _OUTPUTS]), ParamSchema(params))


def save_model(model: Any, path: Location, *, mlflow_model: Any = None) -> None:
    """Write a model as an MLflow model: its own file, a signature, and the packages that scoring needs.

    As a pyfunc it returns the columns of `tailwise predict`. Its params are `coverage`, `point`, the lists `quantiles`,
    `exceed` and `layer`, `shortfall`, and a `Compound`'s `deductible` and `limit`. The last three are unset at 0.

    Parameters
    ----------
    model : CountRegressor, Regressor or Compound
        A fitted model of a table without media.
    path : str or path
        A folder that is new or empty.
    mlflow_model : mlflow.models.Model, default=None
        The description to add the flavour to. `log_model` passes one.
    """
    check_model(model, "MLflow")
    fitted = model._fitted()
    if media := [column for column in fitted.schema.used if column.sources]:
        raise InputError(f"an MLflow model reads ordinary columns, but {media[0].name!r} is read as {media[0].kind}.")
    folder = Path(path)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Give a folder that is new or empty.")
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / _FILE)
    needed = [f"mlflow-skinny=={mlflow.__version__}", *(f"{name}=={version(name)}" for name in _SCORING)]
    (folder / "requirements.txt").write_text("\n".join(needed) + "\n", encoding="utf-8")
    python = ".".join(map(str, sys.version_info[:3]))
    files = {
        "python_env.yaml": {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]},
        "conda.yaml": {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": needed}]},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content), encoding="utf-8")  # JSON is YAML too
    described = mlflow_model or mlflow.models.Model()
    described.signature = _signature(fitted)
    described.add_flavor("tailwise", data=_FILE, version=version("tailwise"))
    mlflow.pyfunc.add_to_model(described, __name__, data=_FILE, conda_env="conda.yaml", python_env="python_env.yaml")
    described.save(str(folder / "MLmodel"))


def log_model(model: Any, name: str = "model", **options: Any) -> Any:
    """Log a model to MLflow's tracking store, as `save_model` writes it.

    Parameters
    ----------
    model : CountRegressor, Regressor or Compound
        A fitted model of a table without media.
    name : str, default="model"
        Its name in the run.
    **options : dict
        For `mlflow.models.Model.log`, such as `registered_model_name`.

    Returns
    -------
    mlflow.models.model.ModelInfo
        With its `model_uri`.
    """
    return mlflow.models.Model.log(artifact_path=None, name=name, flavor=sys.modules[__name__], model=model, **options)


def load_model(uri: Location) -> Any:
    """Open the estimator itself from an MLflow model. `mlflow.pyfunc.load_model` opens the pyfunc.

    Parameters
    ----------
    uri : str or path
        Its folder, or such as "models:/severity/1".

    Returns
    -------
    CountRegressor, Regressor or Compound
        As `tailwise.load` gives it.
    """
    from tailwise._loading import load  # a server needs no estimator, and so no scikit-learn

    return load(Path(mlflow.artifacts.download_artifacts(str(uri))) / _FILE)


class _Scorer:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self._answers(model_input, params or {})
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _answers(self, X: Any, params: dict[str, Any]) -> pd.DataFrame:
        given = {name: ",".join(map(str, params.get(name, []))) or None for name in _LISTS}
        given |= {name: params.get(name) or None for name in ("point", "shortfall")}
        options = replace(PredictOptions(out=Path()), coverage=params.get("coverage", 0.9), **given)  # type: ignore[arg-type]
        check_asked(options)
        model = with_terms(self._model, *(params.get(name) or None for name in ("deductible", "limit")))
        frame = aligned(X, model.schema, "the model")
        parts = [row_columns(batch, options) for batch in Predictor(model, "cpu", Path(), n_threads=1).batches([frame])]
        return pd.DataFrame(
            {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, frame.index, dtype=float
        )


def _load_pyfunc(path: str) -> _Scorer:
    return _Scorer(model_file.of_rows(model_file.read(Path(path), None)[1], Path(path)))
